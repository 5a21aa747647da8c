#include "http/exchange.h"

#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/utf8.h"

#define BODY_PARTS_MAX (STREAM_PARTS_MAX - 2)

struct slice http_header(const struct http_exchange *exchange, const char *name)
{
    return http_head_get(&exchange->request.head, name);
}

bool http_method_is(const struct http_exchange *exchange, const char *method)
{
    return slice_is(exchange->request.head.method, method);
}

bool http_client_gone(const struct http_exchange *exchange)
{
    return stream_peer_gone(exchange->stream);
}

int http_continue(struct http_exchange *exchange, struct error *err)
{
    if (!exchange->request.head.expects_continue || exchange->progress != RESPONSE_NONE)
        return 0;

    exchange->request.head.expects_continue = false;
    int r = stream_write(exchange->stream, &SLICE("HTTP/1.1 100 Continue\r\n\r\n"), 1,
                         exchange->stall_ms);
    return r < 0 ? fail_code(err, r, "ask for the body") : 0;
}

int http_read(struct http_exchange *exchange, struct slice *ret_piece, struct error *err)
{
    int r = http_continue(exchange, err);
    if (r >= 0)
        r = http_message_read(&exchange->request, ret_piece, deadline_in(exchange->stall_ms), err);
    exchange->closes |= r < 0 && r != -ETIMEDOUT;
    return r;
}

int http_read_body(struct http_exchange *exchange, struct buffer *body, struct error *err)
{
    bool worth_sending = exchange->request.head.body_length <= (int64_t)body->max;

    int r = worth_sending ? http_continue(exchange, err) : 0;
    if (r >= 0)
        r = http_message_read_all(&exchange->request, body, deadline_in(HTTP_BODY_TIMEOUT_MS), err);
    exchange->closes |= r < 0;
    return r;
}

int http_status_of_read_error(int code)
{
    switch (code) {
    case -ETIMEDOUT:
        return 408;
    case -EFBIG:
        return 413;
    case -EMSGSIZE:
        return 431;
    case -ENOTSUP:
        return 501;
    default:
        return 400;
    }
}

bool http_add_header(struct http_exchange *exchange, const char *name, const char *format, ...)
{
    _auto_free_ char *value = NULL;
    va_list args;

    va_start(args, format);
    int length = vasprintf(&value, format, args);
    va_end(args);
    if (length < 0) {
        value = NULL;
        return false;
    }
    return http_format_field(&exchange->fields, slice_of(name), slice_of(value));
}

void http_abort(struct http_exchange *exchange)
{
    /* Other framings show the cut themselves, and a reset would discard what is still queued. */
    if (exchange->progress == RESPONSE_STARTED && exchange->unsent == HTTP_UNTIL_CLOSE)
        stream_reset_on_close(exchange->stream);
    exchange->progress = RESPONSE_ABORTED;
}

static int abort_on_failure(struct http_exchange *exchange, int result)
{
    if (result < 0)
        http_abort(exchange);
    return result;
}

static int send_parts(struct http_exchange *exchange, const struct slice *parts, size_t count)
{
    return abort_on_failure(exchange,
                            stream_write(exchange->stream, parts, count, exchange->stall_ms));
}

static bool sends_body(const struct http_exchange *exchange)
{
    return http_response_has_body(exchange->request.head.method, exchange->status);
}

void http_conclude_head(struct http_exchange *exchange, struct buffer *head, int status,
                        int64_t length)
{
    const struct http_head *request = &exchange->request.head;

    if (length < 0)
        length = request->is_http_1_0 ? HTTP_UNTIL_CLOSE : HTTP_CHUNKED;
    exchange->progress = RESPONSE_STARTED;
    exchange->status = status;
    exchange->unsent = sends_body(exchange) ? length : 0;
    /* A client that was not told to continue may or may not send its body. */
    exchange->closes |=
        request->closes || request->expects_continue || exchange->unsent == HTTP_UNTIL_CLOSE;

    buffer_append(head, buffer_slice(&exchange->fields));
    if (status != 204 && status != 304)
        http_format_body_length(head, length);
    if (exchange->closes)
        buffer_append(head, SLICE("Connection: close\r\n"));
    else if (request->is_http_1_0)
        buffer_append(head, SLICE("Connection: keep-alive\r\n"));
    buffer_append(head, SLICE("\r\n"));
}

static int send_head(struct http_exchange *exchange, int status, const char *content_type,
                     int64_t length, struct slice body)
{
    _auto_buffer_ struct buffer head = BUFFER(HTTP_HEAD_MAX);

    if (exchange->progress != RESPONSE_NONE)
        return abort_on_failure(exchange, -EALREADY);

    buffer_printf(&head, "HTTP/1.1 %d %s\r\n", status, http_status_text(status));
    if (content_type)
        http_format_field(&head, SLICE("Content-Type"), slice_of(content_type));
    http_conclude_head(exchange, &head, status, length);
    if (head.overflowed || exchange->fields.overflowed)
        return abort_on_failure(exchange, -EMSGSIZE);

    struct slice parts[] = {buffer_slice(&head), body};
    return send_parts(exchange, parts, sends_body(exchange) ? 2 : 1);
}

void http_respond(struct http_exchange *exchange, int status, const char *content_type,
                  struct slice body)
{
    if (send_head(exchange, status, content_type, (int64_t)body.len, body) >= 0)
        exchange->progress = RESPONSE_COMPLETE;
}

void http_format_json_string(struct buffer *out, struct slice text)
{
    _auto_buffer_ struct buffer valid = BUFFER(text.len * 3);

    utf8_repair(&valid, text);
    buffer_append_byte(out, '"');
    for (size_t i = 0; i < valid.len; i++) {
        char byte = valid.data[i];
        if (byte == '"' || byte == '\\')
            buffer_printf(out, "\\%c", byte);
        else if ((uint8_t)byte < ' ')
            buffer_printf(out, "\\u%04x", (unsigned)byte);
        else
            buffer_append_byte(out, byte);
    }
    buffer_append_byte(out, '"');
}

/* `body` holds the reply as far as the value of "code". */
static void finish_error(struct http_exchange *exchange, int status, struct buffer *body,
                         const char *message)
{
    buffer_append(body, SLICE(",\"message\":"));
    http_format_json_string(body, slice_of(message));
    buffer_append_byte(body, '}');
    http_respond(exchange, status, "application/json", buffer_slice(body));
}

void http_respond_error(struct http_exchange *exchange, int status, const char *format, ...)
{
    char message[KIB];
    _auto_buffer_ struct buffer body = BUFFER(8 * sizeof message);
    va_list args;

    va_start(args, format);
    (void)vsnprintf(message, sizeof message, format, args);
    va_end(args);

    buffer_printf(&body, "{\"code\":%d", status);
    finish_error(exchange, status, &body, message);
}

void http_respond_named_error(struct http_exchange *exchange, int status, const char *message)
{
    _auto_buffer_ struct buffer body = BUFFER(8 * KIB);

    buffer_append(&body, SLICE("{\"code\":\""));
    for (const char *letter = http_status_text(status); *letter; letter++)
        buffer_append_byte(&body, *letter == ' ' ? '_' : (char)tolower(*letter));
    buffer_append_byte(&body, '"');
    finish_error(exchange, status, &body, message);
}

int http_start(struct http_exchange *exchange, int status, const char *content_type, int64_t length)
{
    return send_head(exchange, status, content_type, length, SLICE(""));
}

/* Counts `length` bytes against the body. Returns 1 if they are to be sent. */
static int admit_content(struct http_exchange *exchange, uint64_t length)
{
    if (exchange->progress != RESPONSE_STARTED)
        return -EPIPE;
    if (length == 0 || !sends_body(exchange))
        return 0;
    if (exchange->unsent < 0)
        return 1;
    if (length > (uint64_t)exchange->unsent)
        return abort_on_failure(exchange, -EMSGSIZE);

    exchange->unsent -= (int64_t)length;
    return 1;
}

int http_write_parts(struct http_exchange *exchange, const struct slice *parts, size_t count)
{
    struct slice chunk[STREAM_PARTS_MAX];
    char prefix[HTTP_CHUNK_PREFIX_SIZE];
    size_t length = 0;

    if (count > BODY_PARTS_MAX)
        return abort_on_failure(exchange, -EINVAL);
    for (size_t i = 0; i < count; i++) {
        chunk[i + 1] = parts[i];
        length += parts[i].len;
    }

    int r = admit_content(exchange, length);
    if (r <= 0)
        return r;
    if (exchange->unsent != HTTP_CHUNKED)
        return send_parts(exchange, parts, count);

    chunk[0] = http_chunk_prefix(length, prefix);
    chunk[count + 1] = HTTP_CHUNK_SUFFIX;
    return send_parts(exchange, chunk, count + 2);
}

int http_write(struct http_exchange *exchange, struct slice bytes)
{
    return http_write_parts(exchange, &bytes, 1);
}

int http_write_file(struct http_exchange *exchange, int fd, off_t offset, uint64_t count)
{
    char text[HTTP_CHUNK_PREFIX_SIZE];
    struct slice prefix = http_chunk_prefix(count, text);
    size_t framing_parts = exchange->unsent == HTTP_CHUNKED;

    int r = admit_content(exchange, count);
    if (r <= 0)
        return r;

    r = send_parts(exchange, &prefix, framing_parts);
    if (r >= 0)
        r = stream_write_file(exchange->stream, fd, offset, count, exchange->stall_ms);
    if (r >= 0)
        r = send_parts(exchange, &HTTP_CHUNK_SUFFIX, framing_parts);
    return abort_on_failure(exchange, r);
}

int http_finish(struct http_exchange *exchange)
{
    if (exchange->progress != RESPONSE_STARTED)
        return exchange->progress == RESPONSE_COMPLETE ? 0 : -EPIPE;
    if (exchange->unsent > 0)
        return abort_on_failure(exchange, -ENODATA);

    int r = exchange->unsent == HTTP_CHUNKED ? send_parts(exchange, &HTTP_LAST_CHUNK, 1) : 0;
    if (r >= 0)
        exchange->progress = RESPONSE_COMPLETE;
    return r;
}
