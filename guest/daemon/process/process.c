#include "daemon/process/process.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/thread.h"
#include "base/utf8.h"
#include "daemon/process/table.h"
#include "daemon/workload.h"

/* Enough for the largest pipe, and a bound should an escaped process keep writing. */
#define CLOCK_CHECK_MS 1000
#define DRAIN_READS_MAX 32
#define DEFAULT_PIPE_SIZE (64 * KIB)
#define BULK_PIPE_SIZE (512 * KIB)

/* One of the descriptors that a process prints to. */
struct source {
    int fd; /* the wiring's; -1 after its end */
    enum channel channel;
    char partial[4]; /* the start of a character, held until the rest comes */
    size_t partial_len;
};

static atomic_int process_count;

struct process *process_retain(struct process *process)
{
    process->references++;
    return process;
}

void process_release(struct process **process)
{
    struct process *released = take_ptr(process);
    if (!released || --released->references > 0)
        return;

    job_free(&released->job);
    wiring_close(&released->wiring);
    output_release(&released->output);
    close_fd(&released->wake_fd);
    json_decref(released->config);
    free(released);
    process_count--;
}

static void stop(struct process *process, enum cause cause)
{
    process->stopped_for = cause;
    job_kill(process->job);
    eventfd_write(process->wake_fd, 1);
}

void process_signal(struct process *process, int signal)
{
    if (signal == SIGKILL) {
        stop(process, CAUSE_KILLED);
        table_retire(process);
    } else {
        process->was_asked_to_end = true;
        job_signal(process->job, signal);
    }
}

/* Moves what is there to the output. Returns whether there was anything. */
static bool collect(struct source *source, struct output *output)
{
    _auto_buffer_ struct buffer bytes = BUFFER(OUTPUT_PIECE_MAX);
    size_t room = OUTPUT_PIECE_MAX - source->partial_len;

    if (source->fd < 0)
        return false;
    buffer_append(&bytes, (struct slice){source->partial, source->partial_len});
    ssize_t count = read(source->fd, buffer_reserve(&bytes, room), room);
    if (count <= 0) {
        /* A terminal ends with EIO. */
        if (count == 0 || errno != EAGAIN)
            source->fd = -1;
        return false;
    }
    buffer_commit(&bytes, (size_t)count);

    /* A pipe that was full grows, so that its writer and we take turns less often. */
    if ((size_t)count == DEFAULT_PIPE_SIZE)
        fcntl(source->fd, F_SETPIPE_SZ, (int)BULK_PIPE_SIZE);

    size_t whole = source->channel == CHANNEL_PTY ? bytes.len : utf8_boundary(buffer_slice(&bytes));
    source->partial_len = bytes.len - whole;
    memcpy(source->partial, bytes.data + whole, source->partial_len);
    bytes.len = whole;
    output_append(output, source->channel, &bytes);
    return true;
}

static void drain(struct source *source, struct output *output)
{
    _auto_buffer_ struct buffer rest = BUFFER(OUTPUT_PIECE_MAX);

    for (int i = 0; i < DRAIN_READS_MAX && collect(source, output); i++)
        continue;
    buffer_append(&rest, (struct slice){source->partial, source->partial_len});
    output_append(output, source->channel, &rest);
}

/* A command lasts until its pipes close, since a child in the background may still print. A
 * terminal ends with its shell, and a kill ends the wait too. */
static bool is_over(const struct process *process, const struct source sources[static 2])
{
    return process->has_terminal || process->stopped_for != CAUSE_NONE ||
           (sources[0].fd < 0 && sources[1].fd < 0);
}

/* The clock runs on while a sandbox is paused, and may be another after a restore. A command's
 * time must not, so the deadline moves along with any step that no wait explains. */
static void skip_pause(struct process *process)
{
    int64_t now = clock_now_ms(), step = now - process->last_seen;

    if (process->deadline != NO_DEADLINE && (step < 0 || step > 2 * CLOCK_CHECK_MS))
        process->deadline += step;
    process->last_seen = now;
}

static int patience_ms(const struct process *process)
{
    return MIN(deadline_poll_timeout(process->deadline), CLOCK_CHECK_MS);
}

/* Returns the wait status. */
static int collect_until_over(struct process *process, struct source sources[static 2])
{
    int status = -1;

    while (status < 0 || !is_over(process, sources)) {
        bool has_room = output_has_room(process->output);
        struct pollfd fds[] = {
            {has_room ? sources[0].fd : -1, POLLIN},
            {has_room ? sources[1].fd : -1, POLLIN},
            {status < 0 ? job_exit_fd(process->job) : -1, POLLIN},
            {process->wake_fd, POLLIN},
        };
        eventfd_t ignored;

        poll(fds, ARRAY_SIZE(fds), patience_ms(process));
        for (size_t i = 0; i < 2; i++)
            if (fds[i].revents)
                collect(&sources[i], process->output);
        if (fds[2].revents)
            status = job_wait(process->job, 0);
        if (fds[3].revents)
            eventfd_read(process->wake_fd, &ignored);

        skip_pause(process);
        if (process->last_seen >= process->deadline) {
            process->deadline = NO_DEADLINE;
            stop(process, CAUSE_TIMEOUT);
        }
    }
    return status;
}

/* The kernel does not say whom it killed or who met a full disk, so this goes by coincidence. */
static enum cause find_cause(const struct process *process, int status)
{
    /* A shell passes on the death of its child as 128 plus the signal. */
    bool was_killed = status == W_EXITCODE(0, SIGKILL) || status == W_EXITCODE(128 + SIGKILL, 0);

    if (process->stopped_for != CAUSE_NONE)
        return process->stopped_for;
    if (process->was_asked_to_end && status == W_EXITCODE(0, SIGTERM))
        return CAUSE_KILLED;
    if (was_killed && workload_oom_kills() > process->oom_kills_before)
        return CAUSE_OUT_OF_MEMORY;
    return status != 0 && workload_disk_is_full() ? CAUSE_DISK_FULL : CAUSE_NONE;
}

static void *follow(void *argument)
{
    _auto_process_ struct process *process = argument;
    struct source sources[] = {
        {process->wiring.ours[STDOUT_FILENO], process->has_terminal ? CHANNEL_PTY : CHANNEL_STDOUT},
        {process->wiring.ours[STDERR_FILENO], CHANNEL_STDERR},
    };

    int status = collect_until_over(process, sources);
    for (size_t i = 0; i < ARRAY_SIZE(sources); i++)
        drain(&sources[i], process->output);

    /* The shell may have exited well, long before its children ran out of time. */
    if (process->stopped_for == CAUSE_TIMEOUT)
        status = W_EXITCODE(0, SIGKILL);

    /* Whoever sees the end must find the process gone from the list and present in the log. */
    struct ending ending = {status, find_cause(process, status)};
    table_retire(process);
    ending_record(ending, process->pid);
    output_end(process->output, ending);
    return NULL;
}

static int process_new(const struct process_spec *spec, struct process **ret_process,
                       struct error *err)
{
    _auto_process_ struct process *process = xcalloc(1, sizeof *process);

    *process = (struct process){
        .references = 1,
        .config = json_incref(spec->config),
        .has_terminal = spec->job.terminal,
        .wiring = WIRING_NONE,
        .input_lock = PTHREAD_MUTEX_INITIALIZER,
        .deadline = spec->deadline,
        .last_seen = clock_now_ms(),
        .oom_kills_before = workload_oom_kills(),
        .wake_fd = -1,
    };
    if (++process_count > PROCESSES_MAX)
        return fail(err, -EAGAIN, "the sandbox already runs %d commands", PROCESSES_MAX);

    process->wake_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    if (process->wake_fd < 0)
        return fail_errno(err, "make an eventfd");
    process->output = output_new(process->wake_fd);
    *ret_process = take_ptr(&process);
    return 0;
}

static int launch(struct process *process, const struct process_spec *spec, struct error *err)
{
    struct wiring *wiring = &process->wiring;
    struct job_spec job = spec->job;

    int r = job.terminal ? wiring_open_terminal(wiring, &spec->size, job.account, err)
                         : wiring_open_pipes(wiring, spec->with_input, job.account, err);
    if (r < 0)
        return r;

    memcpy(job.fds, wiring->theirs, sizeof wiring->theirs);
    job.fd_count = ARRAY_SIZE(wiring->theirs);
    r = job_start(&job, &process->job, err);
    if (r < 0)
        return r;
    wiring_close_theirs(wiring);
    process->pid = job_pid(process->job);
    return 0;
}

int process_start(const struct process_spec *spec, pid_t *ret_pid, struct reader **ret_reader,
                  struct error *err)
{
    _auto_process_ struct process *process = NULL;
    _auto_reader_ struct reader *reader = NULL;
    uint64_t lost;

    int r = process_new(spec, &process, err);
    if (r < 0 || (r = reader_attach(process->output, &reader, &lost, err)) < 0 ||
        (r = launch(process, spec, err)) < 0)
        return r;

    pid_t pid = process->pid;
    table_add(process, spec->tag);
    r = thread_start(follow, process, NULL);
    if (r < 0) {
        job_kill(process->job);
        table_retire(process);
        output_end(process->output, (struct ending){W_EXITCODE(0, SIGKILL)});
        return fail_code(err, r, "start a thread");
    }

    process = NULL; /* the thread's now */
    *ret_pid = pid;
    *ret_reader = take_ptr(&reader);
    return 0;
}
