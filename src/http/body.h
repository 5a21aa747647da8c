/* Takes the framing off a message body, without I/O and without copying. */
#pragma once

#include "http/head.h"

/* A chunk's size line with its extensions, and all the trailer fields. Both are dropped. */
#define HTTP_CHUNK_LINE_MAX (4 * KIB)

enum http_body_state {
    BODY_DONE,
    BODY_BROKEN,
    BODY_COUNTED,
    BODY_UNTIL_CLOSE,
    BODY_CHUNK_SIZE_FIRST,
    BODY_CHUNK_SIZE,
    BODY_CHUNK_EXTENSION,
    BODY_CHUNK_SIZE_LF,
    BODY_CHUNK_DATA,
    BODY_CHUNK_DATA_CR,
    BODY_CHUNK_DATA_LF,
    BODY_TRAILER_FIRST,
    BODY_TRAILER,
    BODY_TRAILER_LF,
    BODY_LAST_LF,
};

struct http_body {
    enum http_body_state state;
    uint64_t remaining; /* of the body or the chunk */
    size_t framing_bytes;
};

struct http_body http_body_of_length(int64_t length);

/* Consumes `input` up to the end of the next run of content, which may be empty. It never reads
 * past the body. -EBADMSG if the framing is broken. */
int http_body_decode(struct http_body *body, struct slice *input, struct slice *ret_content,
                     struct error *err);

/* For moving content without looking at it: how much comes before any framing, and the report
 * that `count` bytes of that have gone by. */
uint64_t http_body_content_ahead(const struct http_body *body);
void http_body_skip(struct http_body *body, uint64_t count);

/* The input has ended: -ECONNRESET unless that is how this body ends. */
int http_body_end_of_input(struct http_body *body, struct error *err);

#define HTTP_CHUNK_PREFIX_SIZE sizeof "ffffffffffffffff\r\n"
#define HTTP_CHUNK_SUFFIX SLICE("\r\n")
#define HTTP_LAST_CHUNK SLICE("0\r\n\r\n")

struct slice http_chunk_prefix(size_t length, char text[static HTTP_CHUNK_PREFIX_SIZE]);
