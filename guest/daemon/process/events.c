#include "daemon/process/events.h"

#include <errno.h>
#include <poll.h>

#include "base/clock.h"
#include "base/encoding.h"

#define EVENT_MAX (BASE64_LENGTH(OUTPUT_PIECE_MAX) + KIB)

static const char *const channel_names[] = {
    [CHANNEL_STDOUT] = "stdout",
    [CHANNEL_STDERR] = "stderr",
    [CHANNEL_PTY] = "pty",
};

static int send_event(struct call *call, struct buffer *event, struct error *err)
{
    int r = call_send(call, buffer_slice(event), err);

    buffer_clear(event);
    return r;
}

static int await_output(struct call *call, const struct reader *reader, struct error *err)
{
    int r = call_wait(call, reader_fd(reader), POLLIN, err);

    return r == 0 ? call_send(call, SLICE("{\"event\":{\"keepalive\":{}}}"), err) : r;
}

static int send_until_end(struct call *call, struct reader *reader, struct piece *piece,
                          struct buffer *event, struct error *err)
{
    int r = 0;

    while (r >= 0) {
        enum reading reading = reader_peek(reader, piece);
        /* The deadline of Start kills the process, and is then the news rather than the kill. */
        if (clock_now_ms() >= call->deadline)
            return fail(err, -ETIMEDOUT, "the deadline was exceeded");

        switch (reading) {
        case READING_NOTHING:
            r = await_output(call, reader, err);
            break;
        case READING_DATA:
            buffer_printf(event, "{\"event\":{\"data\":{\"%s\":\"", channel_names[piece->channel]);
            base64_encode(event, buffer_slice(&piece->bytes));
            buffer_append(event, SLICE("\"}}}"));
            r = send_event(call, event, err);
            if (r >= 0)
                reader_advance(reader, piece->bytes.len);
            break;
        case READING_END:
            buffer_append(event, SLICE("{\"event\":{\"end\":"));
            ending_format_event(piece->ending, event);
            buffer_append(event, SLICE("}}"));
            return send_event(call, event, err);
        case READING_CUT_OFF:
            return fail(err, -ENOBUFS,
                        "this client fell too far behind another on the same process");
        }
    }
    return r;
}

int events_send(struct call *call, pid_t pid, struct reader *reader, struct error *err)
{
    _auto_buffer_ struct buffer event = BUFFER(EVENT_MAX);
    struct piece piece = {.bytes = BUFFER(OUTPUT_PIECE_MAX)};

    buffer_printf(&event, "{\"event\":{\"start\":{\"pid\":%d}}}", pid);
    int r = send_event(call, &event, err);
    if (r >= 0)
        r = send_until_end(call, reader, &piece, &event, err);
    buffer_free(&piece.bytes);
    return r;
}
