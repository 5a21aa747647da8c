#include "daemon/job.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/pidfd.h>
#include <sys/queue.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/thread.h"
#include "daemon/lineage.h"
#include "daemon/reaper.h"
#include "daemon/spawn.h"

#define KILL_PATIENCE_MS 5000
#define KILL_PAUSE_MAX_MS 50

struct job {
    struct spawned spawned; /* `keeper_fd` is -1 for an adopted job */
    atomic_bool has_keeper;
    int status_fd;
    atomic_int status; /* -1 until it is known */
    LIST_ENTRY(job) link;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, job) jobs;

static struct job *job_new(struct spawned spawned, int status_fd)
{
    struct job *job = xcalloc(1, sizeof *job);

    *job = (struct job){.spawned = spawned, .status_fd = status_fd, .status = -1};
    job->has_keeper = spawned.keeper_fd >= 0;

    WITH_LOCK(&lock);
    LIST_INSERT_HEAD(&jobs, job, link);
    return job;
}

int job_start(const struct job_spec *spec, struct job **ret_job, struct error *err)
{
    struct spawned spawned;
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno(err, "make a pipe");
    _auto_close_ int read_end = ends[0], write_end = ends[1];

    int r = spawn_job(spec, write_end, &spawned, err);
    if (r < 0)
        return r;
    *ret_job = job_new(spawned, take_fd(&read_end));
    return 0;
}

int job_adopt(pid_t pid, struct job **ret_job, struct error *err)
{
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno(err, "make a pipe");
    _auto_close_ int read_end = ends[0];

    int r = reaper_watch(pid, ends[1], err);
    if (r < 0)
        return r;
    *ret_job = job_new((struct spawned){.leader = pid, .keeper_fd = -1}, take_fd(&read_end));
    return 0;
}

void job_free(struct job **job)
{
    if (!*job)
        return;

    WITH_LOCK(&lock);
    LIST_REMOVE(*job, link);
    /* What the keeper still holds passes to us. */
    if ((*job)->spawned.keeper_fd >= 0)
        pidfd_send_signal((*job)->spawned.keeper_fd, SIGKILL, NULL, 0);
    close_fd(&(*job)->spawned.keeper_fd);
    close_fd(&(*job)->status_fd);
    free(take_ptr(job));
}

pid_t job_pid(const struct job *job)
{
    return job->spawned.leader;
}

int job_exit_fd(const struct job *job)
{
    return job->status_fd;
}

int job_wait(struct job *job, int64_t deadline)
{
    int status;

    if (job->status >= 0)
        return job->status;
    int r = fd_wait(job->status_fd, POLLIN, deadline);
    if (r < 0)
        return r;

    /* Only root in the sandbox can kill a keeper. The job does not outlive that unseen. */
    if (read(job->status_fd, &status, sizeof status) != sizeof status) {
        lineage_signal_session(job->spawned.leader, SIGKILL);
        status = W_EXITCODE(0, SIGKILL);
    }
    return job->status = status & 0xffff;
}

static bool is_readable(int fd)
{
    return fd_wait(fd, POLLIN, 0) > 0;
}

/* Returns whether something may still be alive. */
static bool signal_all(const struct job *job, int signal)
{
    const struct spawned *spawned = &job->spawned;

    if (job->has_keeper) {
        /* A keeper ends with the job's last process, and its pid is then anyone's. */
        if (is_readable(spawned->keeper_fd))
            return false;
        lineage_signal_descendants(spawned->keeper, signal);
        /* Root may have stopped it, and then it would report nothing. */
        pidfd_send_signal(spawned->keeper_fd, SIGCONT, NULL, 0);
        return true;
    }

    bool pid_is_reused = is_readable(job->status_fd) && kill(spawned->leader, 0) == 0;
    return !pid_is_reused && lineage_signal_session(spawned->leader, signal) > 0;
}

void job_signal(const struct job *job, int signal)
{
    signal_all(job, signal);
}

void job_kill(const struct job *job)
{
    int64_t deadline = deadline_in(KILL_PATIENCE_MS);

    /* A process that moved to a new group while we looked is caught in the next round. */
    for (int pause_ms = 1; signal_all(job, SIGKILL) && clock_now_ms() < deadline;) {
        fd_wait(job->has_keeper ? job->spawned.keeper_fd : -1, POLLIN, deadline_in(pause_ms));
        pause_ms = MIN(pause_ms * 2, KILL_PAUSE_MAX_MS);
    }
}

static bool keeps_orphans(const struct spawned *spawned)
{
    _auto_free_ char *path =
        xasprintf("/proc/%d/task/%d/children", spawned->keeper, spawned->keeper);
    _auto_free_ char *leader_alone = xasprintf("%d ", spawned->leader);
    char children[64];
    struct error ignored;

    return file_read_text(AT_FDCWD, path, children, sizeof children, &ignored) >= 0 && *children &&
           !slice_equal(slice_trim(slice_of(children)), slice_trim(slice_of(leader_alone)));
}

static void dismiss_keeper(struct job *job)
{
    /* A writer of our own, so that the keeper's death does not read as the job's. */
    _auto_free_ char *pipe_path = xasprintf("/proc/self/fd/%d", job->status_fd);
    int write_end = open(pipe_path, O_WRONLY | O_CLOEXEC);
    struct error ended_already;

    if (write_end < 0)
        return;
    job->has_keeper = false;
    pidfd_send_signal(job->spawned.keeper_fd, SIGKILL, NULL, 0);
    fd_wait(job->spawned.keeper_fd, POLLIN, deadline_in(KILL_PATIENCE_MS));
    reaper_watch(job->spawned.leader, write_end, &ended_already);
}

void jobs_prepare_for_checkpoint(void)
{
    struct job *job;

    WITH_LOCK(&lock);
    LIST_FOREACH (job, &jobs, link)
        if (job->has_keeper && !is_readable(job->spawned.keeper_fd) && keeps_orphans(&job->spawned))
            dismiss_keeper(job);
}
