#include "cli/client/process.h"

#include <arpa/inet.h>
#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/encoding.h"
#include "cli/client/input.h"
#include "cli/client/session.h"

#define FRAME_LAST 2

/* The stream that answers Start. */
struct events {
    const struct remote_sandbox *sandbox;
    const struct process *process;
    struct buffer pending;
    struct input *input;
    int64_t pid;
    int status; /* negative until the process has ended */
};

static int on_start(struct events *events, const json_t *start, struct error *err)
{
    const struct process *process = events->process;

    if (events->pid > 0 || json_read_int(start, "pid", 1, INT32_MAX, &events->pid, err) <= 0)
        return fail(err, -EBADMSG, "the sandbox sent a malformed start");
    if (process->input_fd < 0)
        return 0;
    return input_start(events->sandbox, events->pid, process->input_fd, process->terminal,
                       &events->input, err);
}

static int on_data(const struct events *events, const json_t *data, struct error *err)
{
    const json_t *errors = json_field(data, "stderr");
    struct slice text = json_slice(errors ?: json_field(data, "stdout") ?: json_field(data, "pty"));
    _auto_buffer_ struct buffer bytes = BUFFER(text.len);

    if (!base64_decode(&bytes, text))
        return fail(err, -EBADMSG, "the sandbox sent malformed output");
    return (errors ? output_stderr : output_stdout)(&events->process->output, buffer_slice(&bytes),
                                                    err);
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

static int on_end(struct events *events, const json_t *end, struct error *err)
{
    int64_t code = 0;

    input_stop(take_ptr(&events->input));
    if (json_read_int(end, "exitCode", -1, 255, &code, err) < 0)
        return fail_context(err, "the sandbox sent a malformed end");
    events->status =
        code >= 0 ? (int)code : status_of_signal(json_slice(json_field(end, "status")));
    if (code < 0) {
        _auto_free_ char *cause = output_printable(json_slice(json_field(end, "error")));
        fprintf(stderr, "areia: the program ended by %s\n", cause);
    }
    return 0;
}

static int on_failure(const struct events *events, const json_t *failure, struct error *err)
{
    _auto_free_ char *message = output_printable(json_slice(json_field(failure, "message")));

    if (slice_is(json_slice(json_field(failure, "code")), "deadline_exceeded"))
        return fail(err, -ETIME, "the program was killed after %" PRId64 " s; see --timeout",
                    events->process->timeout_s);
    return fail(err, -EREMOTEIO, "%s", message);
}

static int on_frame(struct events *events, uint32_t flags, struct slice payload, struct error *err)
{
    _auto_json_ json_t *frame = NULL;

    if (json_parse_object(payload, &frame, err) < 0)
        return fail_context(err, "the sandbox sent a malformed frame");

    const json_t *event = json_field(frame, "event"), *member;
    if ((flags & FRAME_LAST) && (member = json_field(frame, "error")))
        return on_failure(events, member, err);
    if ((member = json_field(event, "start")))
        return on_start(events, member, err);
    if ((member = json_field(event, "data")))
        return on_data(events, member, err);
    if ((member = json_field(event, "end")))
        return on_end(events, member, err);
    return 0;
}

static int receive_frames(void *context, struct slice piece, struct error *err)
{
    struct events *events = context;
    struct slice payload;
    uint32_t flags, length;
    int r = 0;

    if (!buffer_append(&events->pending, piece))
        return fail(err, -EFBIG, "the sandbox sent a frame that is too large");

    struct slice rest = buffer_slice(&events->pending), cursor = rest;
    while (r == 0 && slice_take_be(&cursor, 1, &flags) && slice_take_be(&cursor, 4, &length) &&
           slice_take(&cursor, length, &payload)) {
        r = on_frame(events, flags, payload, err);
        rest = cursor;
    }
    buffer_consume(&events->pending, events->pending.len - rest.len);
    return r;
}

/* NULL if something in it is not UTF-8. */
static json_t *make_request(const struct process *process)
{
    _auto_json_ json_t *args = process->script
                                   ? json_pack("[s, s, s, s]", "-l", "-c", process->script, "bash")
                                   : json_pack("[s, s]", "-i", "-l");
    _auto_json_ json_t *env = process->env ? json_copy(process->env) : json_object();

    for (const char *const *arg = process->args; arg && *arg; arg++)
        if (json_array_append_new(args, json_string(*arg)) < 0)
            return NULL;
    if (process->terminal && !json_field(env, "TERM"))
        json_object_set_new(env, "TERM", json_string("xterm-256color"));
    return json_pack("{s:{s:s, s:O, s:O, s:s*}, s:b, s:o*}", "process", "cmd", "/bin/bash", "args",
                     args, "envs", env, "cwd", process->cwd, "stdin", process->input_fd >= 0, "pty",
                     process->terminal ? input_terminal_size(process->input_fd) : NULL);
}

static int frame_request(const struct process *process, struct buffer *frame, struct error *err)
{
    _auto_json_ json_t *request = make_request(process);
    if (!request)
        return fail(err, -EINVAL, "a command and its arguments must be UTF-8");

    _auto_free_ char *text = json_to_text(request);
    uint32_t length = htonl((uint32_t)strlen(text));
    buffer_append_byte(frame, 0);
    buffer_append(frame, (struct slice){(const char *)&length, sizeof length});
    return buffer_append(frame, slice_of(text)) ? 0 : fail(err, -E2BIG, "the command is too long");
}

static void kill_process(const struct events *events)
{
    struct error ignored;

    session_call(events->sandbox, "/process.Process/SendSignal", NULL,
                 json_pack("{s:{s:I}, s:s}", "process", "pid", (json_int_t)events->pid, "signal",
                           "SIGNAL_SIGKILL"),
                 NULL, &ignored);
}

int process_run(const struct remote_sandbox *sandbox, const struct process *process,
                struct error *err)
{
    struct events events = {sandbox, process, BUFFER(REMOTE_REPLY_MAX), .status = -1};
    _auto_buffer_ struct buffer frame = BUFFER(REMOTE_REPLY_MAX);
    _auto_free_ char *authorization = session_user_header(process->user);
    _auto_free_ char *timeout =
        xasprintf("Connect-Timeout-Ms: %" PRId64, process->timeout_s * 1000);

    int r = frame_request(process, &frame, err);
    if (r < 0)
        return r;

    const struct remote_call call = {
        "POST",
        "/process.Process/Start",
        sandbox,
        .headers = {"Content-Type: application/connect+json", "Keepalive-Ping-Interval: 20",
                    authorization, process->timeout_s > 0 ? timeout : NULL},
        .body = buffer_slice(&frame),
        .receive = receive_frames,
        .context = &events,
        .endless = true,
    };
    r = remote_perform(sandbox->remote, &call, err);
    input_stop(events.input);
    buffer_free(&events.pending);
    if (r == 0 && events.status >= 0)
        return events.status;

    if (r == 0)
        fail(err, -ECONNRESET, "the sandbox did not report the end of the program");
    if (events.pid > 0 && events.status < 0)
        kill_process(&events);
    return session_explain(sandbox, err);
}
