#include "egress/authority.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/random.h"
#include "network/address.h"

#define DAY_S (24L * 60 * 60)
#define AUTHORITY_DAYS 3650
#define LEAF_DAYS 30

#define _auto_bio_ _cleanup_(bio_free)
#define _auto_certificate_ _cleanup_(certificate_free)

struct extension {
    int nid;
    const char *value;
};

static void bio_free(BIO **bio)
{
    BIO_free(*bio);
}

static void certificate_free(X509 **certificate)
{
    X509_free(*certificate);
}

static struct slice bio_contents(BIO *bio)
{
    char *bytes;
    long size = BIO_get_mem_data(bio, &bytes);

    return (struct slice){bytes, (size_t)size};
}

static bool add_extensions(X509 *certificate, X509 *issuer, const struct extension *extensions)
{
    X509V3_CTX context = {0};
    bool ok = true;

    X509V3_set_ctx(&context, issuer, certificate, NULL, NULL, 0);
    for (; ok && extensions->value; extensions++) {
        X509_EXTENSION *made =
            X509V3_EXT_nconf_nid(NULL, &context, extensions->nid, extensions->value);
        ok = made && X509_add_ext(certificate, made, -1);
        X509_EXTENSION_free(made);
    }
    return ok;
}

/* The first certificate that an authority signs is its own. */
static X509 *issue(const struct authority *authority, EVP_PKEY *key, const char *subject, int days,
                   const struct extension *extensions)
{
    _auto_certificate_ X509 *made = X509_new();
    X509 *issuer = authority->certificate ?: made;
    uint64_t serial;

    random_bytes(&serial, sizeof serial);
    bool ok = made && X509_set_version(made, X509_VERSION_3) &&
              ASN1_INTEGER_set_uint64(X509_get_serialNumber(made), serial | 1) &&
              X509_gmtime_adj(X509_getm_notBefore(made), -DAY_S) &&
              X509_gmtime_adj(X509_getm_notAfter(made), days * DAY_S) &&
              X509_NAME_add_entry_by_NID(X509_get_subject_name(made), NID_commonName, MBSTRING_ASC,
                                         (const unsigned char *)subject, -1, -1, 0) &&
              X509_set_issuer_name(made, X509_get_subject_name(issuer)) &&
              X509_set_pubkey(made, key) && add_extensions(made, issuer, extensions) &&
              X509_sign(made, authority->key, EVP_sha256());
    return ok ? take_ptr(&made) : NULL;
}

static int create(struct authority *authority, const char *path, struct error *err)
{
    static const struct extension extensions[] = {
        {NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
        {NID_key_usage, "critical,keyCertSign,cRLSign"},
        {NID_subject_key_identifier, "hash"},
        {0},
    };
    _auto_bio_ BIO *out = BIO_new(BIO_s_secmem());

    authority->key = EVP_EC_gen("P-256");
    if (authority->key)
        authority->certificate =
            issue(authority, authority->key, "Areia egress authority", AUTHORITY_DAYS, extensions);
    if (!out || !authority->certificate ||
        !PEM_write_bio_PrivateKey(out, authority->key, NULL, NULL, 0, NULL, NULL) ||
        !PEM_write_bio_X509(out, authority->certificate))
        return fail_tls(err, -EIO, "make the egress authority");
    return file_replace(path, bio_contents(out), 0600, false, err);
}

int authority_load(struct authority *authority, const char *path, struct error *err)
{
    _auto_bio_ BIO *in = BIO_new_file(path, "re");
    _auto_bio_ BIO *out = BIO_new(BIO_s_mem());

    if (in) {
        authority->key = PEM_read_bio_PrivateKey(in, NULL, NULL, NULL);
        authority->certificate = PEM_read_bio_X509(in, NULL, NULL, NULL);
    } else if (create(authority, path, err) < 0) {
        return err->code;
    }
    if (!out || !authority->key || !authority->certificate ||
        !PEM_write_bio_X509(out, authority->certificate))
        return fail_tls(err, -EIO, "read the egress authority");
    ERR_clear_error();
    authority->pem = slice_dup(bio_contents(out));
    return 0;
}

int authority_init(struct authority *authority, struct error *err)
{
    authority->leaf_key = EVP_EC_gen("P-256");
    authority->toward_sandbox = SSL_CTX_new(TLS_server_method());
    authority->toward_server = SSL_CTX_new(TLS_client_method());
    if (!authority->leaf_key || !authority->toward_sandbox || !authority->toward_server ||
        !SSL_CTX_set_min_proto_version(authority->toward_sandbox, TLS1_2_VERSION) ||
        !SSL_CTX_set_min_proto_version(authority->toward_server, TLS1_2_VERSION) ||
        !SSL_CTX_set_default_verify_paths(authority->toward_server))
        return fail_tls(err, -EIO, "set up TLS");

    /* Sandboxes share this context, and must share no sessions. */
    SSL_CTX_set_session_cache_mode(authority->toward_sandbox, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_options(authority->toward_sandbox, SSL_OP_NO_TICKET);
    SSL_CTX_set_num_tickets(authority->toward_sandbox, 0);
    SSL_CTX_set_verify(authority->toward_server, SSL_VERIFY_PEER, NULL);
    return 0;
}

int authority_accept(const struct authority *authority, struct stream *stream, const char *name,
                     int64_t deadline, struct error *err)
{
    _auto_free_ char *alternative_name = xasprintf("DNS:%s", name);
    const struct extension extensions[] = {
        {NID_basic_constraints, "critical,CA:FALSE"},
        {NID_key_usage, "critical,digitalSignature"},
        {NID_ext_key_usage, "serverAuth"},
        {NID_authority_key_identifier, "keyid"},
        {NID_subject_alt_name, alternative_name},
        {0},
    };
    _auto_certificate_ X509 *leaf =
        issue(authority, authority->leaf_key, "Areia egress", LEAF_DAYS, extensions);
    SSL *session = SSL_new(authority->toward_sandbox);

    if (!leaf || !session ||
        !SSL_use_cert_and_key(session, leaf, authority->leaf_key, NULL, true)) {
        SSL_free(session);
        return fail_tls(err, -EIO, "make a certificate");
    }
    SSL_set_accept_state(session);
    return stream_start_tls(stream, session, deadline, err);
}

static bool trust_only(SSL *session, const char *pem)
{
    _auto_bio_ BIO *in = BIO_new_mem_buf(pem, -1);
    X509_STORE *store = X509_STORE_new();
    X509 *certificate;

    while (in && store && (certificate = PEM_read_bio_X509(in, NULL, NULL, NULL))) {
        X509_STORE_add_cert(store, certificate);
        X509_free(certificate);
    }
    return store && SSL_set0_verify_cert_store(session, store);
}

static bool expect_host(SSL *session, const char *host)
{
    struct address address;

    if (address_parse(slice_of(host), &address))
        return X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(session), host);
    SSL_set_hostflags(session, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    return SSL_set_tlsext_host_name(session, host) && SSL_set1_host(session, host);
}

int authority_connect(const struct authority *authority, struct stream *stream, const char *host,
                      const char *ca_pem, int64_t deadline, struct error *err)
{
    SSL *session = SSL_new(authority->toward_server);

    if (!session || !expect_host(session, host) || (ca_pem && !trust_only(session, ca_pem))) {
        SSL_free(session);
        return fail_tls(err, -EIO, "start TLS");
    }
    SSL_set_connect_state(session);

    int r = stream_start_tls(stream, session, deadline, err);
    long verdict = SSL_get_verify_result(session);
    if (r < 0 && verdict != X509_V_OK)
        return fail(err, r, "the certificate of %s is not trusted: %s", host,
                    X509_verify_cert_error_string(verdict));
    return r;
}
