/* A body that is peeked at stays whole for its handler, and is what that handler then reads,
 * however it is cut into reads. An input is three bytes of settings, and then a request. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "http/peek.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Sends `rest` with its last byte so many times that the stream's storage must grow. */
struct client {
    struct slice rest;
    size_t read_size, padding;
    char pad;
};

static void require(bool condition)
{
    if (!condition)
        abort();
}

static ssize_t client_read(struct stream *stream, char *bytes, size_t size)
{
    struct client *client = stream->session;
    struct slice piece;

    if (client->rest.len == 0) {
        size = MIN(size, client->padding);
        client->padding -= size;
        memset(bytes, client->pad, size);
        return (ssize_t)size;
    }
    slice_take(&client->rest, MIN(MIN(size, client->read_size), client->rest.len), &piece);
    memcpy(bytes, piece.ptr, piece.len);
    return (ssize_t)piece.len;
}

static ssize_t client_write(struct stream *stream, const struct slice *parts, size_t count)
{
    (void)stream, (void)count;
    return (ssize_t)parts->len;
}

static void client_release(struct stream *stream)
{
    (void)stream;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct transport transport = {client_read, client_write, NULL, client_release};
    struct error err;

    if (size < 4)
        return 0;
    const bool first_line = data[0] & 1;
    struct client client = {{(const char *)data + 3, size - 3},
                            data[1] + 1U,
                            data[0] & 2 ? MIB : 0,
                            (char)data[size - 1]};
    _auto_stream_ struct stream stream = {-1, &transport, &client};
    _auto_buffer_ struct buffer peeked = BUFFER((size_t)1 << data[2] % 21);
    _auto_buffer_ struct buffer body = BUFFER(size + MIB);
    struct http_exchange exchange = {&stream};

    if (http_message_read_request(&exchange.request, &stream, NO_DEADLINE, &err) == 0) {
        int peek = http_peek_body(&exchange, first_line, &peeked, &err);
        require(stream.capacity <= MAX(256 * KIB, 4 * peeked.max + 4 * KIB));
        int read = http_message_read_all(&exchange.request, &body, NO_DEADLINE, &err);

        struct slice expected = buffer_slice(&body), rest = expected;
        if (first_line)
            slice_take_until(&rest, '\n', &expected);
        if (peek == 0 && read == -EFBIG) /* refused unread, for the length that it claims */
            require(first_line);
        else if (peek == 0)
            require(slice_equal(buffer_slice(&peeked), expected) && (first_line || read == 0));
        else
            require(peek == -EFBIG || read < 0);
    }
    http_message_free(&exchange.request);
    return 0;
}
