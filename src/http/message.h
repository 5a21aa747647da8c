/* A message as it arrives on a stream: its head at once, then its body piece by piece. */
#pragma once

#include "http/body.h"
#include "http/stream.h"

struct http_message {
    struct stream *stream;
    struct buffer text; /* what `head` points into */
    size_t searched;    /* for the end of a head that is still arriving */
    unsigned interim_responses;
    struct http_body body;
    struct http_head head;
};

#define _auto_message_ _cleanup_(http_message_free)

/* A message starts zeroed, and may be read into again. Beyond the parser's errors: -ENOTCONN if
 * the peer closed before the first byte, -EMSGSIZE for a head that is too long, -ETIMEDOUT.
 * Interim responses, other than 101, are skipped. */
int http_message_read_request(struct http_message *message, struct stream *stream, int64_t deadline,
                              struct error *err);
int http_message_read_response(struct http_message *message, struct stream *stream,
                               struct slice method, int64_t deadline, struct error *err);
/* As http_message_read_response(), but -EAGAIN in place of reading from the stream. */
int http_message_take_response(struct http_message *message, struct stream *stream,
                               struct slice method, struct error *err);
/* The error for a read that returned `result`, 0 or less, where a head was due. */
int http_message_head_cut(const struct stream *stream, ssize_t result, struct error *err);
void http_message_free(struct http_message *message);

/* Returns 1 with a piece that is valid until the stream is read again, or 0 at the end. After
 * -ETIMEDOUT it may be called again. */
int http_message_read(struct http_message *message, struct slice *ret_piece, int64_t deadline,
                      struct error *err);
/* Appends the rest of the body. -EFBIG if that passes the buffer's ceiling. */
int http_message_read_all(struct http_message *message, struct buffer *body, int64_t deadline,
                          struct error *err);
