/* An HTTP/1.1 server with a thread for each connection. */
#pragma once

#include "http/exchange.h"

/* A limit that is left at 0 has the default in brackets. */
struct http_service {
    /* Must respond or abort. It need not read the request's body. */
    void (*handle)(struct http_exchange *exchange, void *context);
    /* Optional: runs first on a connection's thread, for a TLS handshake. */
    int (*prepare)(struct stream *stream, int64_t deadline, void *context);
    void *context;

    size_t max_connections; /* [1024] then the longest idle one goes, or the new one gets 503 */
    int64_t head_ms;        /* [10 s] from a request's first byte to the end of its head */
    int64_t idle_ms;        /* [640 s] between requests */
    int64_t stall_ms;       /* [60 s] the first value of each exchange's `stall_ms` */
};

/* Accepts connections until `stop_fd` is readable (-1: for ever). It then closes the idle ones,
 * gives the others `grace_ms`, and shuts their sockets down. Returns 0 once all handlers have
 * returned, or -EBUSY if some still run a second later: `context` must then stay valid. */
int http_serve(int listener_fd, int stop_fd, int64_t grace_ms, const struct http_service *service,
               struct error *err);

/* Serves one connection on this thread until it ends. The caller closes the stream. */
void http_serve_stream(struct stream *stream, const struct http_service *service);
