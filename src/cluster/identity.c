/* Certificates with nothing to issue, store or renew. Every node derives the same authority from
 * the cluster's key, has it sign a key that lives as long as the process, and forgets it. */
#include <errno.h>
#include <openssl/x509v3.h>

#include "cluster/state.h"
#include "http/tls.h"

#define AUTHORITY_NAME "Areia cluster"

static void free_key(EVP_PKEY **key)
{
    EVP_PKEY_free(*key);
}

static void free_certificate(X509 **certificate)
{
    X509_free(*certificate);
}

static bool set_name(X509_NAME *name, const char *text)
{
    return X509_NAME_add_entry_by_txt(name, "CN", MBSTRING_ASC, (const unsigned char *)text, -1, -1,
                                      0);
}

/* Valid at any time, so that no clock can part the nodes. */
static X509 *certify(EVP_PKEY *key, const char *name, EVP_PKEY *authority)
{
    _cleanup_(free_certificate) X509 *made = X509_new();
    BASIC_CONSTRAINTS constraints = {.ca = key == authority ? 0xff : 0};

    if (!made || !X509_set_version(made, X509_VERSION_3) ||
        !ASN1_INTEGER_set(X509_get_serialNumber(made), key == authority ? 1 : 2) ||
        !ASN1_TIME_set(X509_getm_notBefore(made), 0) ||
        !ASN1_TIME_set_string_X509(X509_getm_notAfter(made), "99991231235959Z") ||
        !set_name(X509_get_subject_name(made), name) ||
        !set_name(X509_get_issuer_name(made), AUTHORITY_NAME) || !X509_set_pubkey(made, key) ||
        X509_add1_ext_i2d(made, NID_basic_constraints, &constraints, true, 0) != 1 ||
        !X509_sign(made, authority, NULL))
        return NULL;
    return take_ptr(&made);
}

int identity_make(const unsigned char authority_key[static CLUSTER_KEY_SIZE], const char *node_id,
                  SSL_CTX **ret_context, struct error *err)
{
    _cleanup_(free_key) EVP_PKEY *authority =
        EVP_PKEY_new_raw_private_key(EVP_PKEY_ED25519, NULL, authority_key, CLUSTER_KEY_SIZE);
    _cleanup_(free_key) EVP_PKEY *key = EVP_PKEY_Q_keygen(NULL, NULL, "ED25519");
    if (!authority || !key)
        return fail_tls(err, -EIO, "make the node's key");

    _cleanup_(free_certificate) X509 *root = certify(authority, AUTHORITY_NAME, authority);
    _cleanup_(free_certificate) X509 *own = certify(key, node_id, authority);
    SSL_CTX *context = SSL_CTX_new(TLS_method());
    if (!root || !own || !context || !SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) ||
        !X509_STORE_add_cert(SSL_CTX_get_cert_store(context), root) ||
        !SSL_CTX_use_certificate(context, own) || !SSL_CTX_use_PrivateKey(context, key)) {
        SSL_CTX_free(context);
        return fail_tls(err, -EIO, "make the node's certificate");
    }

    SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, NULL);
    /* An idle connection that has something to read is taken for closed. */
    SSL_CTX_set_num_tickets(context, 0);
    *ret_context = context;
    return 0;
}
