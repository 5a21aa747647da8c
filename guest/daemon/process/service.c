#include "daemon/process/service.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/encoding.h"
#include "base/fd.h"
#include "base/thread.h"
#include "daemon/journal.h"
#include "daemon/path.h"
#include "daemon/process/events.h"
#include "daemon/process/table.h"
#include "daemon/sandbox.h"

#define TAG_MAX 256
/* For all input that processes have yet to read. Small pieces are never refused. */
#define WAITING_INPUT_MAX (32 * MIB)
#define SMALL_INPUT (64 * KIB)

static atomic_size_t waiting_input;

static int read_selector(const json_t *message, struct selector *selector, struct error *err)
{
    const json_t *process = json_field(message, "process");
    int64_t pid = -1;

    *selector = (struct selector){0};
    if (json_read_int(process, "pid", 0, UINT32_MAX, &pid, err) < 0 ||
        json_read_text(process, "tag", &selector->tag, err) < 0)
        return err->code;
    if (pid < 0 && !selector->tag)
        return fail(err, -EINVAL, "'process' must hold a pid or a tag");
    selector->pid = (pid_t)pid;
    return 0;
}

static int find_process(const json_t *message, struct process **ret_process, struct error *err)
{
    struct selector selector;

    int r = read_selector(message, &selector, err);
    return r < 0 ? r : table_find_process(selector, ret_process, err);
}

static int read_size(const json_t *request, struct winsize *ret_size, struct error *err)
{
    const json_t *size = json_field(json_field(request, "pty"), "size");
    int64_t columns = 0, rows = 0;

    if (json_read_int(size, "cols", 0, UINT16_MAX, &columns, err) < 0 ||
        json_read_int(size, "rows", 0, UINT16_MAX, &rows, err) < 0)
        return err->code;
    *ret_size = (struct winsize){.ws_col = (uint16_t)columns, .ws_row = (uint16_t)rows};
    return 0;
}

/* The strings are borrowed from `config`. */
static int read_argv(const json_t *config, const char ***ret_argv, struct error *err)
{
    const char *program = "";
    json_t *arguments = NULL;

    if (json_read_text(config, "cmd", &program, err) < 0 ||
        json_read_text_list(config, "args", &arguments, err) < 0)
        return err->code;
    if (!*program)
        return fail(err, -EINVAL, "'cmd' must name a program");

    const char **argv = xcalloc(json_array_size(arguments) + 2, sizeof *argv);
    argv[0] = program;
    for (size_t i = 0; i < json_array_size(arguments); i++)
        argv[i + 1] = json_string_value(json_array_get(arguments, i));
    *ret_argv = argv;
    return 0;
}

static int read_cwd(const json_t *config, const struct account *account, char cwd[static PATH_MAX],
                    struct error *err)
{
    const char *asked = "";
    struct stat st;

    if (json_read_text(config, "cwd", &asked, err) < 0 ||
        path_resolve(asked, account, cwd, err) < 0)
        return err->code;
    _auto_free_ char *followed = path_follow(cwd);
    if (stat(followed, &st) == 0 && S_ISDIR(st.st_mode) &&
        slice_copy(slice_of(followed), cwd, PATH_MAX))
        return 0;
    if (*asked)
        return fail(err, -EINVAL, "cwd '%s' does not exist or is not a directory", cwd);

    /* Removing the default directory must not lock a client out. */
    return path_resolve("/", account, cwd, err);
}

static int read_options(const json_t *request, struct process_spec *spec, struct error *err)
{
    json_t *pty = NULL;

    if (json_require(request, "process", err) < 0 ||
        json_read_object(request, "process", &spec->config, err) < 0 ||
        json_read_object(request, "pty", &pty, err) < 0 ||
        read_size(request, &spec->size, err) < 0 ||
        json_read_bool(request, "stdin", &spec->with_input, err) < 0 ||
        json_read_text(request, "tag", &spec->tag, err) < 0)
        return err->code;
    if (spec->tag && strlen(spec->tag) > TAG_MAX)
        return fail(err, -EINVAL, "'tag' is longer than %d bytes", TAG_MAX);
    spec->job.terminal = pty != NULL;
    return 0;
}

static int launch(const struct call *call, pid_t *ret_pid, struct reader **ret_reader,
                  struct error *err)
{
    struct process_spec spec = {.with_input = true, .deadline = call->deadline};
    _auto_environment_ struct environment environment = {0};
    _auto_free_ const char **argv = NULL;
    struct account account;
    char cwd[PATH_MAX];

    int r = call_account(call, &account, err);
    if (r < 0 || (r = read_options(call->request, &spec, err)) < 0 ||
        (r = read_argv(spec.config, &argv, err)) < 0 ||
        (r = read_cwd(spec.config, &account, cwd, err)) < 0)
        return r;
    sandbox_environment(&account, &environment);
    r = environment_merge_json(&environment, json_field(spec.config, "envs"), err);
    if (r < 0)
        return r;

    spec.job.argv = (char *const *)argv;
    spec.job.envp = environment.entries;
    spec.job.cwd = cwd;
    spec.job.account = &account;
    r = process_start(&spec, ret_pid, ret_reader, err);
    if (r >= 0)
        return 0;

    fail_context(err, "cannot start '%.*s'", SLICE_ARG(json_slice(json_field(spec.config, "cmd"))));
    return r == -ENOENT || r == -EACCES || r == -ENOEXEC || r == -E2BIG ? -EINVAL : r;
}

static int rpc_start(struct call *call, struct error *err)
{
    _auto_reader_ struct reader *reader = NULL;
    pid_t pid = 0;

    int r = launch(call, &pid, &reader, err);
    return r < 0 ? r : events_send(call, pid, reader, err);
}

static int rpc_connect(struct call *call, struct error *err)
{
    _auto_output_ struct output *output = NULL;
    _auto_reader_ struct reader *reader = NULL;
    struct selector selector;
    uint64_t lost;
    pid_t pid;

    if (read_selector(call->request, &selector, err) < 0 ||
        table_find_output(selector, &pid, &output, err) < 0 ||
        reader_attach(output, &reader, &lost, err) < 0)
        return err->code;
    if (lost > 0)
        journal_warning("process %d: %" PRIu64 " bytes of output were dropped while no client read",
                        pid, lost);
    return events_send(call, pid, reader, err);
}

static int rpc_list(struct call *call, struct error *err)
{
    _auto_json_ json_t *list = table_list();

    buffer_append(&call->reply, SLICE("{\"processes\":["));
    for (size_t i = 0; i < json_array_size(list); i++) {
        if (call_flush(call, err) < 0)
            return err->code;
        if (i > 0)
            buffer_append_byte(&call->reply, ',');
        json_append(&call->reply, json_array_get(list, i));
    }
    buffer_append(&call->reply, SLICE("]}"));
    return 0;
}

static int write_input(struct call *call, struct process *process, struct slice bytes,
                       struct error *err)
{
    if (call_lock(call, &process->input_lock, err) < 0)
        return err->code;
    _cleanup_(mutex_release) pthread_mutex_t *held = &process->input_lock;

    int fd = process->wiring.ours[STDIN_FILENO];
    if (fd < 0)
        return fail(err, -EPIPE, "stdin is not enabled or is closed for process %d", process->pid);

    while (bytes.len > 0) {
        struct slice written;
        ssize_t count = write(fd, bytes.ptr, bytes.len);
        if (count >= 0)
            slice_take(&bytes, (size_t)count, &written);
        else if (errno != EAGAIN || fd_wait(fd, 0, 0) > 0) /* a terminal only hangs up */
            return fail(err, -EPIPE, "process %d no longer reads its input", process->pid);
        else if (call_wait(call, fd, POLLOUT, err) < 0)
            return err->code;
    }
    return 0;
}

static int pass_input(struct call *call, struct process *process, const json_t *message,
                      struct error *err)
{
    const json_t *input = json_field(message, "input");
    const char *kind = process->has_terminal ? "pty" : "stdin";
    struct slice text;

    int r = json_read_slice(input, kind, &text, err);
    if (r < 0)
        return r;
    if (r == 0)
        return fail(err, json_object_size(input) > 0 ? -ENOTTY : -EINVAL,
                    "process %d takes its input as '%s'", process->pid, kind);

    _auto_buffer_ struct buffer bytes = BUFFER(text.len);
    if (!base64_decode(&bytes, text))
        return fail(err, -EINVAL, "'%s' must be base64", kind);
    call_drop_request(call);

    if ((waiting_input += bytes.len) > WAITING_INPUT_MAX && bytes.len > SMALL_INPUT)
        r = fail(err, -ENOBUFS, "over %zu bytes of input would wait unread", WAITING_INPUT_MAX);
    else
        r = write_input(call, process, buffer_slice(&bytes), err);
    waiting_input -= bytes.len;
    return r;
}

static int rpc_send_input(struct call *call, struct error *err)
{
    _auto_process_ struct process *process = NULL;

    int r = find_process(call->request, &process, err);
    return r < 0 ? r : pass_input(call, process, call->request, err);
}

static int rpc_stream_input(struct call *call, struct error *err)
{
    _auto_process_ struct process *process = NULL;
    int r = 0;

    do {
        const json_t *start = json_field(call->request, "start");
        const json_t *data = json_field(call->request, "data");
        if (start) {
            process_release(&process);
            r = find_process(start, &process, err);
        } else if (data) {
            r = process ? pass_input(call, process, data, err)
                        : fail(err, -EINVAL, "the stream must begin with 'start'");
        }
    } while (r >= 0 && (r = call_receive(call, err)) > 0);
    return r < 0 ? r : call_send(call, SLICE("{}"), err);
}

static int rpc_close_stdin(struct call *call, struct error *err)
{
    _auto_process_ struct process *process = NULL;

    int r = find_process(call->request, &process, err);
    if (r < 0)
        return r;
    if (process->has_terminal)
        return fail(err, -ENOTTY, "a terminal has no stdin to close: send Ctrl+D (0x04)");
    if (call_lock(call, &process->input_lock, err) < 0)
        return err->code;

    close_fd(&process->wiring.ours[STDIN_FILENO]);
    pthread_mutex_unlock(&process->input_lock);
    return 0;
}

static int rpc_send_signal(struct call *call, struct error *err)
{
    const json_t *asked = json_field(call->request, "signal");
    _auto_process_ struct process *process = NULL;

    /* An enum comes by name or by number. */
    json_int_t signal = slice_is(json_slice(asked), "SIGNAL_SIGKILL")   ? SIGKILL
                        : slice_is(json_slice(asked), "SIGNAL_SIGTERM") ? SIGTERM
                                                                        : json_integer_value(asked);
    if (signal != SIGKILL && signal != SIGTERM)
        return fail(err, -EINVAL, "'signal' must be SIGNAL_SIGKILL or SIGNAL_SIGTERM");

    int r = find_process(call->request, &process, err);
    if (r >= 0)
        process_signal(process, (int)signal);
    return r;
}

static int rpc_update(struct call *call, struct error *err)
{
    _auto_process_ struct process *process = NULL;
    struct winsize size;

    int r = find_process(call->request, &process, err);
    if (r < 0 || !json_field(call->request, "pty"))
        return r;
    if (!process->has_terminal)
        return fail(err, -ENOTTY, "process %d has no terminal", process->pid);
    if (read_size(call->request, &size, err) < 0)
        return err->code;
    if (ioctl(process->wiring.ours[STDOUT_FILENO], TIOCSWINSZ, &size) < 0)
        return fail_errno(err, "resize the terminal");
    return 0;
}

const struct rpc process_rpcs[] = {
    {"/process.Process/Start", rpc_start, .is_stream = true},
    {"/process.Process/Connect", rpc_connect, .is_stream = true},
    {"/process.Process/List", rpc_list},
    {"/process.Process/SendInput", rpc_send_input},
    {"/process.Process/StreamInput", rpc_stream_input, .is_stream = true},
    {"/process.Process/CloseStdin", rpc_close_stdin},
    {"/process.Process/SendSignal", rpc_send_signal},
    {"/process.Process/Update", rpc_update},
    {0},
};
