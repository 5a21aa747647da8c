#include "sandbox/process.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/encoding.h"
#include "http/client.h"
#include "sandbox/pause.h"
#include "sandbox/process_stream.h"

#define CHECK_IN_MS 1000
#define REFUSAL_MAX (8 * KIB)
#define REQUEST_MAX (4 * MIB)

struct guest_post {
    const char *target, *content_type, *user;
    struct slice body;
    int64_t deadline;
};

static int fail_refused(struct http_message *response, int64_t deadline, struct error *err)
{
    _auto_buffer_ struct buffer text = BUFFER(REFUSAL_MAX);
    _auto_json_ json_t *body = NULL;

    if (http_message_read_all(response, &text, deadline, err) < 0 ||
        json_parse_object(buffer_slice(&text), &body, err) < 0)
        return fail(err, -EREMOTEIO, "the sandbox answered with status %d", response->head.status);
    return fail(err, -EREMOTEIO, "%.*s", SLICE_ARG(json_slice(json_field(body, "message"))));
}

static int post(struct sandboxes *all, const struct sandbox *sandbox, const struct guest_post *call,
                struct stream *stream, struct http_message *response, struct error *err)
{
    _auto_free_ char *credentials = xasprintf("%s:", call->user ?: "");
    _auto_buffer_ struct buffer authorization = BUFFER(HTTP_HEAD_MAX);
    int fd = -1;

    buffer_append(&authorization, SLICE("Basic "));
    base64_encode(&authorization, slice_of(credentials));
    const struct http_field fields[] = {
        {SLICE("E2b-Sandbox-Port"), SLICE("49983")},
        {SLICE("Content-Type"), slice_of(call->content_type)},
        {SLICE("Authorization"), buffer_slice(&authorization)},
    };
    const struct http_request request = {
        "POST", call->target, NULL, fields, ARRAY_SIZE(fields) - !call->user, call->body,
    };

    if (sandbox_connect_guest(all, sandbox, call->deadline, &fd, err) < 0)
        return err->code;
    *stream = stream_of(fd);
    if (http_send(stream, &request, response, call->deadline, err) < 0)
        return err->code;
    return response->head.status < 300 ? 0 : fail_refused(response, call->deadline, err);
}

int sandbox_write_file(struct sandboxes *all, const struct sandbox *sandbox, const char *path,
                       struct slice contents, int64_t deadline, struct error *err)
{
    _auto_free_ char *target = xasprintf("/files?path=%s", path);
    const struct guest_post call = {target, "application/octet-stream", "root", contents, deadline};
    _auto_stream_ struct stream stream = STREAM_CLOSED;
    _auto_message_ struct http_message response = {0};

    return post(all, sandbox, &call, &stream, &response, err);
}

static int frame_request(const struct sandbox_process *process, struct buffer *frame,
                         struct error *err)
{
    json_t *args = json_array();

    for (const char *const *word = process->argv + 1; *word; word++)
        json_array_append_new(args, json_from_bytes(slice_of(*word)));
    _auto_json_ json_t *request =
        json_pack("{s:{s:s, s:o, s:s*, s:O*}, s:b}", "process", "cmd", process->argv[0], "args",
                  args, "cwd", process->cwd, "envs", process->env, "stdin", false);
    return process_stream_frame_request(request, frame, err);
}

static int on_start(void *context, int64_t pid, struct error *err)
{
    (void)context, (void)pid, (void)err;
    return 0;
}

static int on_output(void *context, bool is_stderr, struct slice bytes, struct error *err)
{
    const struct sandbox_process *process = context;

    return process->on_output(process->context, is_stderr, bytes, err);
}

static int on_signal(void *context, struct slice cause, struct error *err)
{
    _auto_free_ char *line = xasprintf("\n%.*s\n", SLICE_ARG(cause));

    return on_output(context, true, slice_of(line), err);
}

static int follow(const struct sandbox_process *process, struct http_message *response,
                  struct error *err)
{
    _auto_process_stream_ struct process_stream events = {on_start, on_output, on_signal,
                                                          (void *)process};

    for (int64_t next_check = deadline_in(CHECK_IN_MS);;) {
        struct slice piece;

        int r = http_message_read(response, &piece, MIN(next_check, process->deadline), err);
        if (r == 0)
            return process_stream_status(&events, err);
        if (r > 0 ? process_stream_receive(&events, piece, err) < 0 : r != -ETIMEDOUT)
            return err->code;

        if (clock_now_ms() >= process->deadline)
            return fail(err, -ETIME, "the time ran out");
        if (clock_now_ms() < next_check)
            continue;
        next_check = deadline_in(CHECK_IN_MS);
        if (process->check_in && process->check_in(process->context, err) < 0)
            return err->code;
    }
}

int sandbox_run(struct sandboxes *all, const struct sandbox *sandbox,
                const struct sandbox_process *process, struct error *err)
{
    _auto_buffer_ struct buffer frame = BUFFER(REQUEST_MAX);
    _auto_stream_ struct stream stream = STREAM_CLOSED;
    _auto_message_ struct http_message response = {0};
    _cleanup_(sandbox_detach) struct attachment attachment = {0};

    if (sandbox_is_paused(sandbox))
        return fail_sandbox_paused(err, sandbox->id);
    if (frame_request(process, &frame, err) < 0)
        return err->code;
    const struct guest_post call = {PROCESS_START_PATH, PROCESS_STREAM_TYPE, process->user,
                                    buffer_slice(&frame), process->deadline};
    int r = post(all, sandbox, &call, &stream, &response, err) ?: sandbox_attach(sandbox, stream.fd, &attachment, err) ?: follow(process, &response, err);
    if (r >= 0)
        return r;
    if (attachment.was_cut)
        return fail(err, -ESRCH, "the sandbox was paused, on request or for want of credits");

    enum end_cause cause = sandbox_end_cause(all, slice_of(sandbox->id));
    return cause ? fail(err, -ESRCH, "the sandbox ended: %s", end_cause_text(cause)) : r;
}
