#include "api/tls_identity.h"

#include <errno.h>
#include <openssl/err.h>
#include <poll.h>
#include <sys/socket.h>

#include "base/fd.h"
#include "base/thread.h"
#include "http/server.h"
#include "supervisor_client/client.h"

static void free_bio(BIO **bio)
{
    BIO_free(*bio);
}

static void free_context(SSL_CTX **context)
{
    SSL_CTX_free(*context);
}

/* In place of a passphrase, which OpenSSL would otherwise ask the terminal for. */
static char no_passphrase[] = "";

static int use_chain(SSL_CTX *context, int fd, struct error *err)
{
    _cleanup_(free_bio) BIO *file = BIO_new_fd(fd, BIO_NOCLOSE);
    X509 *certificate = PEM_read_bio_X509(file, NULL, NULL, no_passphrase);
    bool used = certificate && SSL_CTX_use_certificate(context, certificate);

    X509_free(certificate);
    while (used && (certificate = PEM_read_bio_X509(file, NULL, NULL, no_passphrase))) {
        used = SSL_CTX_add1_chain_cert(context, certificate);
        X509_free(certificate);
    }
    if (!used || ERR_GET_REASON(ERR_peek_last_error()) != PEM_R_NO_START_LINE)
        return fail_tls(err, -EINVAL, "--tls-cert is not a usable chain of PEM certificates");

    ERR_clear_error();
    return 0;
}

static int use_key(SSL_CTX *context, int fd, struct error *err)
{
    _cleanup_(free_bio) BIO *file = BIO_new_fd(fd, BIO_NOCLOSE);
    EVP_PKEY *key = PEM_read_bio_PrivateKey(file, NULL, NULL, no_passphrase);
    if (!key)
        return fail_tls(err, -EINVAL, "--tls-key is not a PEM key without a passphrase");

    bool matches = SSL_CTX_use_PrivateKey(context, key) && SSL_CTX_check_private_key(context);
    EVP_PKEY_free(key);
    return matches ? 0 : fail_tls(err, -EINVAL, "--tls-key does not belong to --tls-cert");
}

static int choose_http_1_1(SSL *session, const unsigned char **ret_chosen,
                           unsigned char *ret_length, const unsigned char *offered, unsigned length,
                           void *argument)
{
    struct slice list = {(const char *)offered, length};
    struct slice name;
    uint32_t size;

    (void)session, (void)argument;
    while (slice_take_be(&list, 1, &size) && slice_take(&list, size, &name)) {
        if (slice_is(name, "http/1.1")) {
            *ret_chosen = (const unsigned char *)name.ptr;
            *ret_length = (unsigned char)name.len;
            return SSL_TLSEXT_ERR_OK;
        }
    }
    return SSL_TLSEXT_ERR_NOACK;
}

int tls_identity_load(struct tls_identity *identity, const struct instance *instance,
                      struct error *err)
{
    _auto_close_ int cert_fd = -1;
    _auto_close_ int key_fd = -1;
    _cleanup_(free_context) SSL_CTX *context = SSL_CTX_new(TLS_server_method());

    if (!context || !SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION) ||
        !SSL_CTX_set_cipher_list(context, "ECDHE+AESGCM:ECDHE+CHACHA20"))
        return fail_tls(err, -ENOMEM, "set up TLS");
    SSL_CTX_set_alpn_select_cb(context, choose_http_1_1, NULL);

    int r = supervisor_tls_files(instance, &cert_fd, &key_fd, err);
    if (r >= 0)
        r = use_chain(context, cert_fd, err);
    if (r >= 0)
        r = use_key(context, key_fd, err);
    if (r < 0)
        return r;

    WITH_LOCK(&identity->lock);
    SSL_CTX_free(identity->context); /* each session holds a reference of its own */
    identity->context = take_ptr(&context);
    return 0;
}

static SSL *new_session(struct tls_identity *identity)
{
    WITH_LOCK(&identity->lock);
    SSL *session = SSL_new(identity->context);

    if (session)
        SSL_set_accept_state(session);
    return session;
}

static void refuse_plain_request(struct http_exchange *exchange, void *context)
{
    (void)context;
    exchange->closes = true;
    http_respond_error(exchange, 400, "this server speaks only HTTPS");
}

int tls_identity_accept(struct tls_identity *identity, struct stream *stream, int64_t deadline,
                        struct error *err)
{
    uint8_t first;

    if (fd_wait(stream->fd, POLLIN, deadline) < 0 || recv(stream->fd, &first, 1, MSG_PEEK) != 1)
        return fail(err, -ENOTCONN, "the client sent nothing");
    if (first == SSL3_RT_HANDSHAKE)
        return stream_start_tls(stream, new_session(identity), deadline, err);

    http_serve_stream(stream, &(struct http_service){.handle = refuse_plain_request});
    return fail(err, -EPROTO, "the client does not speak TLS");
}
