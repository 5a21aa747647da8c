#include "sandbox/process_stream.h"

#include <arpa/inet.h>
#include <errno.h>
#include <signal.h>
#include <string.h>

#include "base/encoding.h"

#define FRAME_LAST 2
#define PENDING_MAX (16 * MIB)

int process_stream_frame_request(const json_t *request, struct buffer *frame, struct error *err)
{
    _auto_free_ char *text = json_to_text(request);
    uint32_t length = htonl((uint32_t)strlen(text));

    buffer_append_byte(frame, 0);
    buffer_append(frame, (struct slice){(const char *)&length, sizeof length});
    return buffer_append(frame, slice_of(text)) ? 0 : fail(err, -E2BIG, "the command is too long");
}

static int on_start(struct process_stream *stream, const json_t *start, struct error *err)
{
    if (stream->pid > 0 || json_read_int(start, "pid", 1, INT32_MAX, &stream->pid, err) <= 0)
        return fail(err, -EBADMSG, "the sandbox sent a malformed start");
    return stream->on_start(stream->context, stream->pid, err);
}

static int on_data(const struct process_stream *stream, const json_t *data, struct error *err)
{
    const json_t *errors = json_field(data, "stderr");
    struct slice text = json_slice(errors ?: json_field(data, "stdout") ?: json_field(data, "pty"));
    _auto_buffer_ struct buffer bytes = BUFFER(text.len);

    if (!base64_decode(&bytes, text))
        return fail(err, -EBADMSG, "the sandbox sent malformed output");
    return stream->on_output(stream->context, errors != NULL, buffer_slice(&bytes), err);
}

/* The protocol names a signal only in words, as in "signal: killed (out of memory)". */
static int status_of_signal(struct slice status)
{
    struct slice words = status;

    slice_take_until(&status, '(', &words);
    slice_take_prefix(&words, "signal: ");
    for (int number = 1; number < SIGRTMIN; number++)
        if (slice_is_nocase(slice_trim(words), sigdescr_np(number) ?: "?"))
            return 128 + number;
    return 128 + SIGKILL;
}

static int on_end(struct process_stream *stream, const json_t *end, struct error *err)
{
    int64_t code = 0;

    if (json_read_int(end, "exitCode", -1, 255, &code, err) < 0)
        return fail_context(err, "the sandbox sent a malformed end");
    stream->ended = true;
    stream->status =
        code >= 0 ? (int)code : status_of_signal(json_slice(json_field(end, "status")));
    return code >= 0
               ? 0
               : stream->on_signal(stream->context, json_slice(json_field(end, "error")), err);
}

static int on_failure(const json_t *failure, struct error *err)
{
    bool timed_out = slice_is(json_slice(json_field(failure, "code")), "deadline_exceeded");

    return fail(err, timed_out ? -ETIME : -EREMOTEIO, "%.*s",
                SLICE_ARG(json_slice(json_field(failure, "message"))));
}

static int on_frame(struct process_stream *stream, uint32_t flags, struct slice payload,
                    struct error *err)
{
    _auto_json_ json_t *frame = NULL;

    if (json_parse_request(payload, &frame, err) < 0)
        return fail_context(err, "the sandbox sent a malformed frame");

    const json_t *event = json_field(frame, "event"), *member;
    if ((flags & FRAME_LAST) && (member = json_field(frame, "error")))
        return on_failure(member, err);
    if ((member = json_field(event, "start")))
        return on_start(stream, member, err);
    if ((member = json_field(event, "data")))
        return on_data(stream, member, err);
    if ((member = json_field(event, "end")))
        return on_end(stream, member, err);
    return 0;
}

int process_stream_receive(struct process_stream *stream, struct slice piece, struct error *err)
{
    struct slice payload;
    uint32_t flags, length;
    int r = 0;

    stream->pending.max = PENDING_MAX;
    if (!buffer_append(&stream->pending, piece))
        return fail(err, -EFBIG, "the sandbox sent a frame that is too large");

    struct slice rest = buffer_slice(&stream->pending), cursor = rest;
    while (r == 0 && slice_take_be(&cursor, 1, &flags) && slice_take_be(&cursor, 4, &length) &&
           slice_take(&cursor, length, &payload)) {
        r = on_frame(stream, flags, payload, err);
        rest = cursor;
    }
    buffer_consume(&stream->pending, stream->pending.len - rest.len);
    return r;
}

int process_stream_status(const struct process_stream *stream, struct error *err)
{
    return stream->ended
               ? stream->status
               : fail(err, -ECONNRESET, "the sandbox did not report the end of the program");
}

void process_stream_free(struct process_stream *stream)
{
    buffer_free(&stream->pending);
}
