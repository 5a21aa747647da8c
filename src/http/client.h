/* Requests on a stream that the caller has connected. */
#pragma once

#include <sys/socket.h>

#include "http/message.h"

struct http_request {
    const char *method;
    const char *target;              /* encoded already */
    const char *host;                /* "localhost" if NULL */
    const struct http_field *fields; /* without Host and Content-Length */
    size_t field_count;
    struct slice body;
};

/* For a caller that has other work until the response comes, which message.h reads. */
int http_write_request(struct stream *stream, const struct http_request *request, int64_t deadline,
                       struct error *err);
/* Sends the request and reads the head of its final response; message.h reads the body. */
int http_send(struct stream *stream, const struct http_request *request,
              struct http_message *response, int64_t deadline, struct error *err);

/* The same with the whole body appended to `body`. Returns the status. */
int http_call(struct stream *stream, const struct http_request *request, struct buffer *body,
              int64_t deadline, struct error *err);

/* Both fail with a negative errno. The first waits while the listener's backlog is full. */
int stream_connect_unix(const char *path, int64_t deadline, struct stream *ret_stream);
/* Takes over `fd`, a non-blocking TCP socket, also on failure. */
int stream_connect_tcp(int fd, const struct sockaddr *address, socklen_t size, int64_t deadline,
                       struct stream *ret_stream);
