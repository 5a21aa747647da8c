#include "http/peek.h"

#include <errno.h>

#include "base/clock.h"

/* A stream stops growing by itself at a size that suits reading piece by piece. */
static int read_ahead(struct stream *stream, int64_t deadline, struct error *err)
{
    if (stream->storage && stream->unread.len == stream->capacity) {
        stream->capacity *= 2;
        stream->unread.ptr = stream->storage = xreallocarray(stream->storage, stream->capacity, 1);
    }

    ssize_t count = stream_fill(stream, deadline);
    return count > 0 ? 0 : fail_code(err, count ? (int)count : -ECONNRESET, "read the body");
}

int http_peek_body(struct http_exchange *exchange, bool first_line, struct buffer *text,
                   struct error *err)
{
    int64_t deadline = deadline_in(HTTP_BODY_TIMEOUT_MS);
    struct http_body body = exchange->request.body;
    struct stream *stream = exchange->stream;

    if (!first_line && exchange->request.head.body_length > (int64_t)text->max)
        return fail(err, -EFBIG, "the body is longer than %zu bytes", text->max);
    if (http_continue(exchange, err) < 0)
        return err->code;

    for (size_t seen = 0; body.state != BODY_DONE;) {
        if (seen == stream->unread.len && read_ahead(stream, deadline, err) < 0)
            return err->code;

        struct slice ahead = {stream->unread.ptr + seen, stream->unread.len - seen}, piece, line;
        if (http_body_decode(&body, &ahead, &piece, err) < 0)
            return err->code;
        seen = stream->unread.len - ahead.len;

        bool ends = first_line && slice_take_until(&piece, '\n', &line);
        if (!buffer_append(text, ends ? line : piece) || seen > 2 * text->max)
            return fail(err, -EFBIG, "the body is longer than %zu bytes", text->max);
        if (ends)
            break;
    }
    return 0;
}
