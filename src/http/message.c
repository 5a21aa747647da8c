#include "http/message.h"

#include <errno.h>
#include <sys/param.h>

#define INTERIM_RESPONSES_MAX 16

void http_message_free(struct http_message *message)
{
    buffer_free(&message->text);
}

/* Copies a whole head out of the stream, whose storage the body will overwrite. */
static int take_head_text(struct http_message *message, struct stream *stream, struct error *err)
{
    struct slice text = {stream->unread.ptr, MIN(stream->unread.len, HTTP_HEAD_MAX)};

    if (text.len > 0 && !http_is_token((struct slice){text.ptr, 1}))
        return fail(err, -EBADMSG, "the message is not plain HTTP");

    size_t length = http_head_length(text, message->searched);
    if (length == 0 && text.len == HTTP_HEAD_MAX)
        return fail(err, -EMSGSIZE, "the headers are longer than %zu bytes", HTTP_HEAD_MAX);
    message->searched = length == 0 ? text.len : 0;
    if (length == 0)
        return -EAGAIN;

    message->stream = stream;
    message->text.max = HTTP_HEAD_MAX;
    buffer_clear(&message->text);
    slice_take(&stream->unread, length, &text);
    buffer_append(&message->text, text);
    return 0;
}

static int take_request(struct http_message *message, struct stream *stream, struct error *err)
{
    int r = take_head_text(message, stream, err);
    if (r >= 0)
        r = http_parse_request(buffer_slice(&message->text), &message->head, err);
    if (r >= 0)
        message->body = http_body_of_length(message->head.body_length);
    return r;
}

int http_message_take_response(struct http_message *message, struct stream *stream,
                               struct slice method, struct error *err)
{
    for (;;) {
        int r = take_head_text(message, stream, err);
        if (r >= 0)
            r = http_parse_response(buffer_slice(&message->text), method, &message->head, err);
        if (r < 0)
            return r;
        if (message->head.status >= 200 || message->head.upgrades)
            break;
        if (++message->interim_responses > INTERIM_RESPONSES_MAX)
            return fail(err, -EBADMSG, "there are too many interim responses");
    }
    message->interim_responses = 0;
    message->body = http_body_of_length(message->head.body_length);
    return 0;
}

int http_message_head_cut(const struct stream *stream, ssize_t result, struct error *err)
{
    if (result < 0 && result != -ECONNRESET)
        return fail_code(err, (int)result, "read the headers");
    if (stream->unread.len == 0)
        return fail(err, -ENOTCONN, "the connection was closed");
    return fail(err, -ECONNRESET, "the connection closed before the end of the headers");
}

static int read_more_head(struct stream *stream, int64_t deadline, struct error *err)
{
    ssize_t count = stream_fill(stream, deadline);
    return count > 0 ? 0 : http_message_head_cut(stream, count, err);
}

int http_message_read_request(struct http_message *message, struct stream *stream, int64_t deadline,
                              struct error *err)
{
    message->searched = 0;
    for (;;) {
        int r = take_request(message, stream, err);
        if (r != -EAGAIN)
            return r;
        r = read_more_head(stream, deadline, err);
        if (r < 0)
            return r;
    }
}

int http_message_read_response(struct http_message *message, struct stream *stream,
                               struct slice method, int64_t deadline, struct error *err)
{
    message->searched = 0;
    for (;;) {
        int r = http_message_take_response(message, stream, method, err);
        if (r != -EAGAIN)
            return r;
        r = read_more_head(stream, deadline, err);
        if (r < 0)
            return r;
    }
}

int http_message_read(struct http_message *message, struct slice *ret_piece, int64_t deadline,
                      struct error *err)
{
    for (;;) {
        int r = http_body_decode(&message->body, &message->stream->unread, ret_piece, err);
        if (r < 0)
            return r;
        if (ret_piece->len > 0 || message->body.state == BODY_DONE)
            return ret_piece->len > 0;

        ssize_t count = stream_fill(message->stream, deadline);
        if (count < 0)
            return fail_code(err, (int)count, "read the body");
        if (count == 0)
            return http_body_end_of_input(&message->body, err);
    }
}

int http_message_read_all(struct http_message *message, struct buffer *body, int64_t deadline,
                          struct error *err)
{
    bool fits =
        message->body.state != BODY_COUNTED || message->body.remaining <= body->max - body->len;

    while (fits) {
        struct slice piece;
        int r = http_message_read(message, &piece, deadline, err);
        if (r <= 0)
            return r;
        fits = buffer_append(body, piece);
    }
    return fail(err, -EFBIG, "the body is longer than %zu bytes", body->max);
}
