/* TLS as a stream's transport. Only programs that call this need OpenSSL. */
#pragma once

#include <openssl/ssl.h>

#include "http/stream.h"

/* Takes over `session`, also on failure, and completes its handshake. The caller has chosen its
 * side (SSL_set_accept_state or SSL_set_connect_state) and what it verifies. The handshake must
 * still be in the socket: look ahead with MSG_PEEK, not with stream_fill(). */
int stream_start_tls(struct stream *stream, SSL *session, int64_t deadline, struct error *err);

/* As fail(), with the reason from OpenSSL's queue of errors, which it empties. */
int fail_tls(struct error *err, int code, const char *action);
