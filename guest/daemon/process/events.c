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

struct event {
    struct buffer text;
    size_t output_size;
};

static int send_event(struct call *call, struct buffer *text, struct error *err)
{
    int r = call_send(call, buffer_slice(text), err);

    buffer_clear(text);
    return r;
}

static void format_data(enum channel channel, struct slice bytes, void *context)
{
    struct event *event = context;

    buffer_printf(&event->text, "{\"event\":{\"data\":{\"%s\":\"", channel_names[channel]);
    base64_encode(&event->text, bytes);
    buffer_append(&event->text, SLICE("\"}}}"));
    event->output_size = bytes.len;
}

static int await_output(struct call *call, const struct reader *reader, struct error *err)
{
    int r = call_wait(call, reader_fd(reader), POLLIN, err);

    return r == 0 ? call_send(call, SLICE("{\"event\":{\"keepalive\":{}}}"), err) : r;
}

static int send_until_end(struct call *call, struct reader *reader, struct event *event,
                          struct error *err)
{
    int r = 0;

    while (r >= 0) {
        enum reading reading = reader_peek(reader, format_data, event);
        /* The deadline of Start kills the process, and is then the news rather than the kill. */
        if (clock_now_ms() >= call->deadline)
            return fail(err, -ETIMEDOUT, "the deadline was exceeded");

        switch (reading) {
        case READING_NOTHING:
            r = await_output(call, reader, err);
            break;
        case READING_DATA:
            r = send_event(call, &event->text, err);
            if (r >= 0)
                reader_advance(reader, event->output_size);
            break;
        case READING_END:
            buffer_append(&event->text, SLICE("{\"event\":{\"end\":"));
            ending_format_event(reader_ending(reader), &event->text);
            buffer_append(&event->text, SLICE("}}"));
            return send_event(call, &event->text, err);
        case READING_CUT_OFF:
            return fail(err, -ENOBUFS,
                        "this client fell too far behind another on the same process");
        }
    }
    return r;
}

int events_send(struct call *call, pid_t pid, struct reader *reader, struct error *err)
{
    struct event event = {BUFFER(EVENT_MAX)};

    buffer_printf(&event.text, "{\"event\":{\"start\":{\"pid\":%d}}}", pid);
    int r = send_event(call, &event.text, err);
    if (r >= 0)
        r = send_until_end(call, reader, &event, err);
    buffer_free(&event.text);
    return r;
}
