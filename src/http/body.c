#include "http/body.h"

#include <errno.h>
#include <stdio.h>
#include <sys/param.h>

#include "base/encoding.h"

struct http_body http_body_of_length(int64_t length)
{
    if (length == HTTP_CHUNKED)
        return (struct http_body){.state = BODY_CHUNK_SIZE_FIRST};
    if (length == HTTP_UNTIL_CLOSE)
        return (struct http_body){.state = BODY_UNTIL_CLOSE};
    return (struct http_body){length > 0 ? BODY_COUNTED : BODY_DONE, (uint64_t)length};
}

uint64_t http_body_content_ahead(const struct http_body *body)
{
    if (body->state == BODY_UNTIL_CLOSE)
        return UINT64_MAX;
    return body->state == BODY_COUNTED || body->state == BODY_CHUNK_DATA ? body->remaining : 0;
}

void http_body_skip(struct http_body *body, uint64_t count)
{
    if (count == 0 || body->state == BODY_UNTIL_CLOSE)
        return;

    body->framing_bytes = 0;
    body->remaining -= count;
    if (body->remaining == 0)
        body->state = body->state == BODY_COUNTED ? BODY_DONE : BODY_CHUNK_DATA_CR;
}

static enum http_body_state expect(char byte, char wanted, enum http_body_state next)
{
    return byte == wanted ? next : BODY_BROKEN;
}

/* Text that is dropped still may not hold what another parser could take for a line's end. */
static enum http_body_state skip_text(char byte, enum http_body_state within,
                                      enum http_body_state after)
{
    if (byte == '\r')
        return after;
    return http_is_field_value((struct slice){&byte, 1}) ? within : BODY_BROKEN;
}

static enum http_body_state add_size_digit(struct http_body *body, char byte)
{
    int digit = hex_digit_value(byte);
    if (digit < 0 || body->remaining > INT64_MAX / 16)
        return BODY_BROKEN;

    body->remaining = body->remaining * 16 + (uint64_t)digit;
    return BODY_CHUNK_SIZE;
}

static enum http_body_state after_framing_byte(struct http_body *body, char byte)
{
    switch (body->state) {
    case BODY_CHUNK_SIZE_FIRST:
        return add_size_digit(body, byte);
    case BODY_CHUNK_SIZE:
        if (byte == ';')
            return BODY_CHUNK_EXTENSION;
        return byte == '\r' ? BODY_CHUNK_SIZE_LF : add_size_digit(body, byte);
    case BODY_CHUNK_EXTENSION:
        return skip_text(byte, BODY_CHUNK_EXTENSION, BODY_CHUNK_SIZE_LF);
    case BODY_CHUNK_SIZE_LF:
        return expect(byte, '\n', body->remaining > 0 ? BODY_CHUNK_DATA : BODY_TRAILER_FIRST);
    case BODY_CHUNK_DATA_CR:
        return expect(byte, '\r', BODY_CHUNK_DATA_LF);
    case BODY_CHUNK_DATA_LF:
        return expect(byte, '\n', BODY_CHUNK_SIZE_FIRST);
    case BODY_TRAILER_FIRST:
        return skip_text(byte, BODY_TRAILER, BODY_LAST_LF);
    case BODY_TRAILER:
        return skip_text(byte, BODY_TRAILER, BODY_TRAILER_LF);
    case BODY_TRAILER_LF:
        return expect(byte, '\n', BODY_TRAILER_FIRST);
    case BODY_LAST_LF:
        return expect(byte, '\n', BODY_DONE);
    default:
        return BODY_BROKEN;
    }
}

int http_body_decode(struct http_body *body, struct slice *input, struct slice *ret_content,
                     struct error *err)
{
    struct slice byte;

    while (body->state != BODY_DONE && body->state != BODY_BROKEN &&
           http_body_content_ahead(body) == 0 && slice_take(input, 1, &byte))
        body->state = ++body->framing_bytes > HTTP_CHUNK_LINE_MAX
                          ? BODY_BROKEN
                          : after_framing_byte(body, *byte.ptr);
    if (body->state == BODY_BROKEN)
        return fail(err, -EBADMSG, "the chunked body is malformed");

    slice_take(input, MIN(input->len, http_body_content_ahead(body)), ret_content);
    http_body_skip(body, ret_content->len);
    return 0;
}

int http_body_end_of_input(struct http_body *body, struct error *err)
{
    if (body->state != BODY_UNTIL_CLOSE && body->state != BODY_DONE)
        return fail(err, -ECONNRESET, "the connection closed before the end of the body");

    body->state = BODY_DONE;
    return 0;
}

struct slice http_chunk_prefix(size_t length, char text[static HTTP_CHUNK_PREFIX_SIZE])
{
    return (struct slice){text, (size_t)snprintf(text, HTTP_CHUNK_PREFIX_SIZE, "%zx\r\n", length)};
}
