/* The head of an HTTP/1.1 message, parsed and written without I/O. Whatever two programs could
 * frame differently is refused: bare line feeds, folded lines, space before a colon, repeated
 * lengths, a length beside a transfer coding, and any coding but "chunked". */
#pragma once

#include "base/buffer.h"

#define HTTP_HEAD_MAX (64 * KIB)
#define HTTP_FIELDS_MAX 256

/* Lengths of a body other than a count of bytes. */
#define HTTP_CHUNKED (-1)
#define HTTP_UNTIL_CLOSE (-2)

struct http_field {
    struct slice name, value;
    bool hop_by_hop; /* about one connection or its framing, so a proxy does not pass it on */
};

/* The slices point into the parsed text, and nothing in them is decoded. */
struct http_head {
    struct slice method, target; /* of a request */
    struct slice path, query;    /* the target, before and after its "?" */
    int status;                  /* of a response */
    struct slice reason;
    int64_t body_length;
    bool is_http_1_0;
    bool closes;           /* no message follows on this connection */
    bool upgrades;         /* it asks for, or agrees to, another protocol */
    bool expects_continue; /* the client waits for status 100 before it sends the body */
    size_t field_count;
    struct http_field fields[HTTP_FIELDS_MAX];
};

/* The length of the head that `bytes` start with, or 0 if its end has not come. The first
 * `searched` bytes are known not to hold the end. */
size_t http_head_length(struct slice bytes, size_t searched);

/* `text` is exactly one head. -EBADMSG: malformed. -EMSGSIZE: too many fields. -ENOTSUP: a
 * version or a coding that we do not speak. The target must be a path, or "*" for OPTIONS. */
int http_parse_request(struct slice text, struct http_head *head, struct error *err);
/* `method` is that of the request which this answers. */
int http_parse_response(struct slice text, struct slice method, struct http_head *head,
                        struct error *err);

/* The value of the first field of that name, in any case. Its `ptr` is NULL if there is none. */
struct slice http_head_get(const struct http_head *head, const char *name);
/* Whether a field of that name has `token` in its comma-separated list. */
bool http_head_lists(const struct http_head *head, const char *name, struct slice token);
void http_head_remove(struct http_head *head, const char *name);
/* Replaces all fields of that name, and borrows both arguments. False if the head is full or the
 * field is not valid. */
bool http_head_set(struct http_head *head, const char *name, struct slice value);

bool http_is_token(struct slice text);
bool http_is_field_value(struct slice text);
bool http_response_has_body(struct slice method, int status);
const char *http_status_text(int status);

/* Appends one line. False if the field is not valid or `out` overflowed. */
bool http_format_field(struct buffer *out, struct slice name, struct slice value);
void http_format_end_to_end_fields(struct buffer *out, const struct http_head *head);
/* Appends the field, if any, that announces a body of this length. */
void http_format_body_length(struct buffer *out, int64_t length);
