/* One request and its response, as a server's handler sees them. */
#pragma once

#include "http/message.h"

/* How long http_read_body() waits for a whole body. */
#define HTTP_BODY_TIMEOUT_MS 30000

enum http_progress {
    RESPONSE_NONE,
    RESPONSE_STARTED,
    RESPONSE_COMPLETE,
    RESPONSE_ABORTED,
};

struct http_exchange {
    struct stream *stream;
    struct http_message request;
    int64_t stall_ms; /* how long one read or write may wait; a handler may change it */

    enum http_progress progress;
    int status;
    bool closes;          /* the connection ends with this response */
    int64_t unsent;       /* what the body still lacks, HTTP_CHUNKED or HTTP_UNTIL_CLOSE */
    struct buffer fields; /* from http_add_header() */
};

/* The value of a request header. Its `ptr` is NULL if there is none. */
struct slice http_header(const struct http_exchange *exchange, const char *name);
bool http_method_is(const struct http_exchange *exchange, const char *method);

/* The request's body, as http_message_read() and http_message_read_all() give it. */
int http_read(struct http_exchange *exchange, struct slice *ret_piece, struct error *err);
int http_read_body(struct http_exchange *exchange, struct buffer *body, struct error *err);
/* Tells a client that waits for it to send its body. The two calls above do this themselves. */
int http_continue(struct http_exchange *exchange, struct error *err);
/* The status for a failure to read a request: 400, 408, 413, 431 or 501. */
int http_status_of_read_error(int code);

/* Call it before responding. False, with nothing added, for a name or value that is not valid. */
bool http_add_header(struct http_exchange *exchange, const char *name, const char *format, ...)
    _printf_(3, 4);

/* A whole response. `content_type` may be NULL. A client that has left is not an error. */
void http_respond(struct http_exchange *exchange, int status, const char *content_type,
                  struct slice body);
/* The response {"code":STATUS,"message":"…"}. */
void http_respond_error(struct http_exchange *exchange, int status, const char *format, ...)
    _printf_(3, 4);
/* The same with the status as words, "not_found", which is how the volume API has it. */
void http_respond_named_error(struct http_exchange *exchange, int status, const char *message);

/* A streamed response of `length` bytes, or HTTP_CHUNKED. Each call sends at once, and a negative
 * errno means that the client is lost. The request's body may still be read meanwhile. */
int http_start(struct http_exchange *exchange, int status, const char *content_type,
               int64_t length);
int http_write(struct http_exchange *exchange, struct slice bytes);
/* Up to four parts as one write. */
int http_write_parts(struct http_exchange *exchange, const struct slice *parts, size_t count);
int http_write_file(struct http_exchange *exchange, int fd, off_t offset, uint64_t count);
/* Ends the body. The server does this when the handler returns. */
int http_finish(struct http_exchange *exchange);
/* Drops the connection, so that the client cannot take what it got for a whole response. */
void http_abort(struct http_exchange *exchange);

/* To wait for this among other things, poll exchange->stream->fd for POLLRDHUP. */
bool http_client_gone(const struct http_exchange *exchange);

/* For the relay, which sends the response itself: settles how a body of `length` is framed, and
 * appends the last lines of the head. */
void http_conclude_head(struct http_exchange *exchange, struct buffer *head, int status,
                        int64_t length);

/* Appends `text` as a JSON string, with its quotes and with broken UTF-8 repaired. */
void http_format_json_string(struct buffer *out, struct slice text);
