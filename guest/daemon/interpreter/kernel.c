#include "daemon/interpreter/kernel.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/unix.h"
#include "daemon/sandbox.h"
#include "daemon/workload.h"

#define SEND_TIMEOUT_MS 30000
/* A process closes its descriptors before it is reaped, and unmapping gigabytes takes a while. */
#define EXIT_TIMEOUT_MS 3000
#define REQUEST_MAX (40 * MIB)
#define LAST_WORDS_MAX 300
/* More than a pipe or a socket holds, yet an endless writer cannot keep us. */
#define DISCARD_READS_MAX 32

static atomic_int warm_socket = -1;

void kernel_offer_warm(int socket_fd)
{
    warm_socket = socket_fd;
}

static int make_environment(struct environment *environment, struct error *err)
{
    struct account root;

    int r = account_find("root", &root, err);
    if (r < 0)
        return r;
    environment_set(environment, "LANG", "C.UTF-8");
    sandbox_environment(&root, environment);
    return 0;
}

/* A cell may have removed its own directory; that must not make its context useless. */
static const char *usable_cwd(const struct kernel *kernel)
{
    return access(kernel->cwd, X_OK) == 0 ? kernel->cwd : "/";
}

static int open_pipes(struct kernel *kernel, struct error *err)
{
    for (enum channel channel = CHANNEL_STDOUT; channel <= CHANNEL_STDERR; channel++) {
        int ends[2];

        if (pipe2(ends, O_CLOEXEC) < 0)
            return fail_errno(err, "make a pipe");
        kernel->fds[channel] = ends[0];
        kernel->write_ends[channel] = ends[1];
    }
    return 0;
}

static void close_write_ends(struct kernel *kernel)
{
    close_fd(&kernel->write_ends[CHANNEL_STDOUT]);
    close_fd(&kernel->write_ends[CHANNEL_STDERR]);
}

static int start_cold(struct kernel *kernel, struct error *err)
{
    _auto_environment_ struct environment environment = {};
    const struct language *language = kernel->language;
    int sockets[2];

    int r = make_environment(&environment, err);
    if (r < 0)
        return r;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) < 0)
        return fail_errno(err, "make a socket");
    kernel->fds[CHANNEL_LINES] = sockets[0];
    _auto_close_ int theirs = sockets[1];

    struct job_spec spec = {
        .argv = (char *const *)language->argv,
        .envp = environment.entries,
        .cwd = usable_cwd(kernel),
        .fds = {-1, kernel->write_ends[CHANNEL_STDOUT], kernel->write_ends[CHANNEL_STDERR], theirs},
        .fd_count = 4,
    };
    r = job_start(&spec, &kernel->job, err);
    close_write_ends(kernel);
    if (r == -ENOENT)
        return fail(err, r,
                    "This sandbox cannot run %s: it has no '%s'. The template "
                    "code-interpreter-full has every language",
                    language->name, language->argv[0]);
    return r < 0 ? fail_context(err, "The %s kernel did not start", language->name) : 0;
}

int kernel_start(const struct language *language, const char *cwd, struct kernel **ret_kernel,
                 struct error *err)
{
    _auto_kernel_ struct kernel *kernel = xcalloc(1, sizeof *kernel);

    *kernel = (struct kernel){
        .language = language,
        .cwd = cwd,
        .fds = {-1, -1, language->forks_warm ? atomic_exchange(&warm_socket, -1) : -1},
        .write_ends = {-1, -1},
        .oom_kills = workload_oom_kills(),
        .reader = LINE_READER,
        .storage = xreallocarray(NULL, KERNEL_READ_SIZE, 1),
    };
    kernel->warm = kernel->fds[CHANNEL_LINES] >= 0;

    int r = open_pipes(kernel, err);
    if (r == 0 && !kernel->warm)
        r = start_cold(kernel, err);
    if (r < 0)
        return r;
    for (enum channel channel = 0; channel < CHANNEL_COUNT; channel++)
        fd_set_nonblocking(kernel->fds[channel], true);

    *ret_kernel = take_ptr(&kernel);
    return 0;
}

void kernel_free(struct kernel **kernel)
{
    struct kernel *dying = take_ptr(kernel);

    if (!dying)
        return;
    if (dying->job)
        job_kill(dying->job);
    job_free(&dying->job);
    for (enum channel channel = 0; channel < CHANNEL_COUNT; channel++)
        close_fd(&dying->fds[channel]);
    close_write_ends(dying);
    line_reader_free(&dying->reader);
    free(dying->storage);
    free(dying);
}

struct slice kernel_read(struct kernel *kernel, enum channel channel,
                         char storage[static KERNEL_READ_SIZE])
{
    ssize_t count = read(kernel->fds[channel], storage, KERNEL_READ_SIZE);

    if (count == 0 || (count < 0 && errno != EAGAIN && errno != EINTR))
        kernel->ended[channel] = true;
    return (struct slice){storage, count > 0 ? (size_t)count : 0};
}

bool kernel_next_line(struct kernel *kernel, struct line *ret_line)
{
    if (line_reader_next(&kernel->reader, &kernel->unread, ret_line))
        return true;
    kernel->unread = kernel_read(kernel, CHANNEL_LINES, kernel->storage);
    return line_reader_next(&kernel->reader, &kernel->unread, ret_line);
}

void kernel_discard(struct kernel *kernel)
{
    struct line line;

    for (enum channel channel = 0; channel < CHANNEL_COUNT; channel++) {
        for (int reads = 0; reads < DISCARD_READS_MAX; reads++) {
            while (line_reader_next(&kernel->reader, &kernel->unread, &line))
                continue;
            struct slice bytes = kernel_read(kernel, channel, kernel->storage);
            if (bytes.len == 0)
                break;
            if (channel == CHANNEL_LINES)
                kernel->unread = bytes;
        }
    }
}

static int explain_failed_start(struct kernel *kernel, struct error *err)
{
    struct error death;
    struct slice words = slice_trim(kernel_read(kernel, CHANNEL_STDERR, kernel->storage));
    struct slice skipped;

    if (words.len > LAST_WORDS_MAX)
        slice_take(&words, words.len - LAST_WORDS_MAX, &skipped);
    kernel_explain_death(kernel, &death);
    return fail(err, -EPIPE, "%s while it started%s%.*s", death.message, words.len ? ": " : "",
                SLICE_ARG(words));
}

int kernel_await_greeting(struct kernel *kernel, int64_t deadline, struct error *err)
{
    struct line line;
    int64_t pid;

    while (!kernel_next_line(kernel, &line)) {
        if (kernel->ended[CHANNEL_LINES] || kernel_has_exited(kernel))
            return explain_failed_start(kernel, err);
        if (fd_wait(kernel->fds[CHANNEL_LINES], POLLIN, deadline) < 0)
            return fail(err, -ETIMEDOUT, "The %s kernel did not start in time",
                        kernel->language->name);
    }
    if (!slice_is(line.word, "hello") || !slice_to_int(line.argument, 2, INT32_MAX, &pid))
        return fail(err, -EPROTO, "The %s kernel did not greet", kernel->language->name);
    return kernel->job ? 0 : job_adopt((pid_t)pid, &kernel->job, err);
}

static void format_variables(struct buffer *out, const struct environment *environment)
{
    for (size_t i = 0; i < environment->count; i++)
        line_format(out, "env", slice_of(environment->entries[i]));
}

static int format_setup(const struct kernel *kernel, struct buffer *out)
{
    _auto_environment_ struct environment environment = {};
    struct error err;

    int r = make_environment(&environment, &err);
    if (r < 0)
        return r;
    line_format(out, "cwd", slice_of(usable_cwd(kernel)));
    buffer_printf(out, "cpus %d\n", sandbox_get()->cpu_count);
    format_variables(out, &environment);
    buffer_append(out, SLICE("setup\n"));
    return 0;
}

/* They travel with the first byte of `request`. */
static int send_pipes(struct kernel *kernel, struct slice *request)
{
    struct slice first = {};

    slice_take(request, 1, &first);
    int r = unix_send(kernel->fds[CHANNEL_LINES], first.ptr, first.len, kernel->write_ends,
                      ARRAY_SIZE(kernel->write_ends));
    close_write_ends(kernel);
    return r;
}

int kernel_send_cell(struct kernel *kernel, const struct cell *cell)
{
    _auto_buffer_ struct buffer request = BUFFER(REQUEST_MAX);
    bool first = kernel->executions++ == 0;

    int r = first ? format_setup(kernel, &request) : 0;
    if (r < 0)
        return r;
    if (kernel->generation != sandbox_get()->generation)
        line_format(&request, "forked", slice_of(sandbox_child_id()));
    kernel->generation = sandbox_get()->generation;
    format_variables(&request, &cell->variables);
    line_format(&request, "code", cell->code);
    buffer_printf(&request, "run %d\n", kernel->executions);
    if (request.overflowed)
        return -EFBIG;

    struct slice unsent = buffer_slice(&request);
    kernel->oom_kills = workload_oom_kills();
    r = first && kernel->warm ? send_pipes(kernel, &unsent) : 0;
    if (r < 0)
        return r;
    return fd_write_all(kernel->fds[CHANNEL_LINES], unsent, deadline_in(SEND_TIMEOUT_MS));
}

void kernel_interrupt(struct kernel *kernel)
{
    kill(-job_pid(kernel->job), SIGINT);
    if (kernel->language->interrupt_by_line)
        fd_write_all(kernel->fds[CHANNEL_LINES], SLICE("interrupt\n"), deadline_in(0));
}

bool kernel_has_exited(struct kernel *kernel)
{
    return kernel->job && job_wait(kernel->job, deadline_in(0)) >= 0;
}

int kernel_explain_death(struct kernel *kernel, struct error *err)
{
    const char *name = kernel->language->name;
    int status = kernel->job ? job_wait(kernel->job, deadline_in(EXIT_TIMEOUT_MS)) : -ESRCH;

    if (status < 0)
        return fail(err, -EPIPE, "The %s kernel stopped answering", name);
    if (WIFEXITED(status))
        return fail(err, -EPIPE, "The %s kernel exited with status %d", name, WEXITSTATUS(status));
    if (WTERMSIG(status) == SIGKILL && workload_oom_kills() > kernel->oom_kills)
        return fail(err, -EPIPE, "The %s kernel ran out of memory (the sandbox has %d MiB)", name,
                    sandbox_get()->memory_mb);

    const char *signal_name = sigabbrev_np(WTERMSIG(status));
    return fail(err, -EPIPE, "The %s kernel was killed by signal %d (SIG%s)", name,
                WTERMSIG(status), signal_name ? signal_name : "RT");
}
