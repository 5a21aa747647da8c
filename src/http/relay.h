/* Passes a request to another server and its response back. Both bodies stream at once and are
 * framed afresh, so neither side sees the other's framing. After status 101 it passes raw bytes. */
#pragma once

#include "http/exchange.h"

struct http_relay {
    struct stream *upstream;
    int64_t idle_ms; /* how long nothing at all may move */

    /* Optional: may change the response's fields with http_head_set() and http_head_remove(). */
    void (*edit_response)(struct http_head *head, void *context);
    /* Optional: appends to `out` what the client gets in place of `piece` of the response's body.
     * It is called once more, with an empty piece, at the end. It does not see raw bytes. */
    void (*filter_response)(struct slice piece, struct buffer *out, void *context);
    /* Optional: asked after each quiet second. False ends the relay with -ECANCELED. */
    bool (*still_wanted)(void *context);
    /* Optional: asked when a response ends by closing. False says that it was cut short. */
    bool (*closed_in_order)(void *context);
    void *context;

    bool upstream_reusable; /* set on return: it may carry another request */
};

/* Sends exchange->request.head as it now stands, so edit that first. After a failure, either the
 * exchange's progress is RESPONSE_NONE and the caller responds, or it has been aborted.
 * -ENOTCONN: the upstream closed without a byte of response. */
int http_relay(struct http_exchange *exchange, struct http_relay *relay, struct error *err);

/* Passes raw bytes both ways, starting with what is unread, until both sides have finished.
 * The streams count the bytes. To end it from another thread, shutdown() both sockets. */
int stream_tunnel(struct stream *a, struct stream *b, int64_t idle_ms, struct error *err);
