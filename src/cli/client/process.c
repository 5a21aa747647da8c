#include "cli/client/process.h"

#include <errno.h>
#include <inttypes.h>

#include "cli/client/input.h"
#include "cli/client/session.h"
#include "sandbox/process_stream.h"

/* The stream that answers Start. */
struct events {
    const struct remote_sandbox *sandbox;
    const struct process *process;
    struct input *input;
};

static int on_start(void *context, int64_t pid, struct error *err)
{
    struct events *events = context;
    const struct process *process = events->process;

    if (process->input_fd < 0)
        return 0;
    return input_start(events->sandbox, pid, process->input_fd, process->terminal, &events->input,
                       err);
}

static int on_output(void *context, bool is_stderr, struct slice bytes, struct error *err)
{
    const struct events *events = context;

    return (is_stderr ? output_stderr : output_stdout)(&events->process->output, bytes, err);
}

static int on_signal(void *context, struct slice cause, struct error *err)
{
    struct events *events = context;
    _auto_free_ char *shown = output_printable(cause);

    (void)err;
    input_stop(take_ptr(&events->input));
    fprintf(stderr, "areia: the program ended by %s\n", shown);
    return 0;
}

static int receive(void *context, struct slice piece, struct error *err)
{
    struct process_stream *stream = context;
    const struct events *events = stream->context;

    int r = process_stream_receive(stream, piece, err);
    if (r == -ETIME)
        return fail(err, r, "the program was killed after %" PRId64 " s; see --timeout",
                    events->process->timeout_s);
    if (r != -EREMOTEIO)
        return r;

    _auto_free_ char *message = output_printable(slice_of(err->message));
    return fail(err, r, "%s", message);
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

static void kill_process(const struct remote_sandbox *sandbox, int64_t pid)
{
    struct error ignored;

    session_call(
        sandbox, "/process.Process/SendSignal", NULL,
        json_pack("{s:{s:I}, s:s}", "process", "pid", (json_int_t)pid, "signal", "SIGNAL_SIGKILL"),
        NULL, &ignored);
}

int process_run(const struct remote_sandbox *sandbox, const struct process *process,
                struct error *err)
{
    struct events events = {sandbox, process};
    _auto_process_stream_ struct process_stream stream = {on_start, on_output, on_signal, &events};
    _auto_json_ json_t *request = make_request(process);
    _auto_buffer_ struct buffer frame = BUFFER(REMOTE_REPLY_MAX);
    _auto_free_ char *authorization = session_user_header(process->user);
    _auto_free_ char *timeout =
        xasprintf("Connect-Timeout-Ms: %" PRId64, process->timeout_s * 1000);

    if (!request)
        return fail(err, -EINVAL, "a command and its arguments must be UTF-8");
    if (process_stream_frame_request(request, &frame, err) < 0)
        return err->code;

    const struct remote_call call = {
        "POST",
        PROCESS_START_PATH,
        sandbox,
        .headers = {"Content-Type: " PROCESS_STREAM_TYPE, "Keepalive-Ping-Interval: 20",
                    authorization, process->timeout_s > 0 ? timeout : NULL},
        .body = buffer_slice(&frame),
        .receive = receive,
        .context = &stream,
        .endless = true,
    };
    int r = remote_perform(sandbox->remote, &call, err);
    input_stop(events.input);
    if (r == 0 && (r = process_stream_status(&stream, err)) >= 0)
        return r;

    if (stream.pid > 0 && !stream.ended)
        kill_process(sandbox, stream.pid);
    return session_explain(sandbox, err);
}
