#include "http/tls.h"

#include <errno.h>
#include <openssl/err.h>
#include <poll.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "base/fd.h"

int fail_tls(struct error *err, int code, const char *action)
{
    const char *reason = ERR_reason_error_string(ERR_peek_error());

    ERR_clear_error();
    return fail(err, code, "%s: %s", action, reason ? reason : "the data ended early");
}

/* Why a call moved nothing: 0 for an orderly end, -EAGAIN with what to wait for, or a failure. */
static int explain(const SSL *session, int result, short *events)
{
    switch (SSL_get_error(session, result)) {
    case SSL_ERROR_WANT_READ:
        *events = POLLIN;
        return -EAGAIN;
    case SSL_ERROR_WANT_WRITE:
        *events = POLLOUT;
        return -EAGAIN;
    case SSL_ERROR_ZERO_RETURN:
        return 0;
    default:
        return -ECONNRESET;
    }
}

static ssize_t tls_read(struct stream *stream, char *bytes, size_t size)
{
    size_t count;

    ERR_clear_error();
    if (!SSL_read_ex(stream->session, bytes, size, &count))
        return explain(stream->session, 0, &stream->read_events);
    return (ssize_t)count;
}

/* Small parts share a record. After -EAGAIN the caller offers the same bytes again, as OpenSSL
 * requires. */
static ssize_t tls_write(struct stream *stream, const struct slice *parts, size_t count)
{
    char record[SSL3_RT_MAX_PLAIN_LENGTH];
    struct slice bytes = parts[0];
    size_t written;

    if (count > 1 && bytes.len < sizeof record) {
        bytes = (struct slice){record, 0};
        for (size_t i = 0; i < count; i++) {
            size_t length = MIN(parts[i].len, sizeof record - bytes.len);
            if (length > 0)
                memcpy(record + bytes.len, parts[i].ptr, length);
            bytes.len += length;
        }
    }

    ERR_clear_error();
    if (SSL_write_ex(stream->session, bytes.ptr, bytes.len, &written))
        return (ssize_t)written;
    return explain(stream->session, 0, &stream->write_events) == -EAGAIN ? -EAGAIN : -EPIPE;
}

static void tls_finish(struct stream *stream)
{
    SSL_shutdown(stream->session);
    shutdown(stream->fd, SHUT_WR);
}

static void tls_release(struct stream *stream)
{
    SSL_free(stream->session);
    ERR_clear_error();
}

static const struct transport tls = {tls_read, tls_write, tls_finish, tls_release};

int stream_start_tls(struct stream *stream, SSL *session, int64_t deadline, struct error *err)
{
    if (!session)
        return fail_tls(err, -ENOMEM, "start TLS");

    stream->transport = &tls;
    stream->session = session;
    stream->drained = false;
    SSL_set_mode(session, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER |
                              SSL_MODE_RELEASE_BUFFERS);
    /* Many peers close without notice, and HTTP's own framing shows a cut message. */
    SSL_set_options(session, SSL_OP_NO_RENEGOTIATION | SSL_OP_IGNORE_UNEXPECTED_EOF);
    if (!SSL_set_fd(session, stream->fd))
        return fail_tls(err, -ENOMEM, "start TLS");

    for (;;) {
        short events;

        ERR_clear_error();
        int r = SSL_do_handshake(session);
        if (r == 1)
            return 0;
        if (explain(session, r, &events) != -EAGAIN)
            return fail_tls(err, -EPROTO, "TLS handshake");

        r = fd_wait(stream->fd, events, deadline);
        if (r < 0)
            return fail_code(err, r, "TLS handshake");
    }
}
