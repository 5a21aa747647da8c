#include "daemon/files/sink.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <sys/statfs.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/thread.h"
#include "daemon/files/metadata.h"
#include "daemon/path.h"
#include "daemon/spawn.h"

#define HELPER_PATIENCE_MS 60000

struct sink {
    LIST_ENTRY(sink) link;
    char *path;
    int fd;
    struct stat file;
    pthread_mutex_t writing;
    atomic_bool is_overtaken;
    struct job *helper; /* may be NULL */
    int helper_input;
};

/* Also held while a file is opened or removed. It comes before a sink's own lock. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, sink) sinks;

int sink_helper_run(void)
{
    char bytes[64 * KIB];
    ssize_t count;

    while ((count = read(STDIN_FILENO, bytes, sizeof bytes)) > 0) {
        int r = fd_write_all(STDOUT_FILENO, (struct slice){bytes, (size_t)count}, NO_DEADLINE);
        if (r < 0)
            return -r;
    }
    return count < 0 ? errno : 0;
}

/* A file in memory is charged to its writer for good, and would use up the guest's reserve. So a
 * process of the workload writes it. */
static int start_helper(struct sink *sink, struct error *err)
{
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno(err, "make a pipe");
    _auto_close_ int read_end = ends[0];
    sink->helper_input = ends[1];
    fd_set_nonblocking(sink->helper_input, true);

    const struct job_spec spec = {
        .argv = (char *[]){OWN_PROGRAM, SINK_HELPER_ARGUMENT, NULL},
        .envp = (char *[]){NULL},
        .fds = {read_end, sink->fd, -1},
        .fd_count = 3,
    };
    return job_start(&spec, &sink->helper, err);
}

/* Returns what became of its writes, as a negative errno. */
static int finish_helper(struct sink *sink)
{
    close_fd(&sink->helper_input);
    int status = job_wait(sink->helper, deadline_in(HELPER_PATIENCE_MS));
    if (status < 0)
        return status;
    return WIFEXITED(status) ? -WEXITSTATUS(status) : -ENOMEM;
}

static bool is_same_file(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

/* Returns when the sink has made its last write. */
static void overtake(struct sink *sink)
{
    sink->is_overtaken = true;
    if (sink->helper)
        job_kill(sink->helper);
    WITH_LOCK(&sink->writing);
}

static int take_file(struct sink *sink, const struct account *owner, struct error *err)
{
    struct sink *other;
    struct statfs fs;

    WITH_LOCK(&lock);
    LIST_INSERT_HEAD(&sinks, sink, link);
    sink->fd = path_open_file(sink->path, O_WRONLY | O_CREAT, err);
    if (sink->fd < 0)
        return sink->fd;
    if (fstat(sink->fd, &sink->file) < 0)
        return fail_errno(err, "stat '%s'", sink->path);

    LIST_FOREACH (other, &sinks, link)
        if (other != sink && is_same_file(&other->file, &sink->file))
            overtake(other);
    /* Watchers would see a write if we emptied a new file. */
    if (fstat(sink->fd, &sink->file) < 0 || (sink->file.st_size > 0 && ftruncate(sink->fd, 0) < 0))
        return fail_errno(err, "empty '%s'", sink->path);
    if (fchown(sink->fd, owner->uid, owner->gid) < 0)
        return fail_errno(err, "chown '%s'", sink->path);
    return fstatfs(sink->fd, &fs) == 0 && fs.f_type == TMPFS_MAGIC ? start_helper(sink, err) : 0;
}

int sink_open(const char *path, const struct account *owner, struct sink **ret_sink,
              struct error *err)
{
    int r = path_make_parents(path, owner, err);
    if (r < 0)
        return r;

    _auto_sink_ struct sink *sink = xcalloc(1, sizeof *sink);
    *sink = (struct sink){
        .path = xstrdup(path),
        .writing = PTHREAD_MUTEX_INITIALIZER,
        .helper_input = -1,
    };
    r = take_file(sink, owner, err);
    if (r < 0)
        return r;
    *ret_sink = take_ptr(&sink);
    return 0;
}

int sink_write(struct sink *sink, struct slice bytes, struct error *err)
{
    int fd = sink->helper ? sink->helper_input : sink->fd;

    WITH_LOCK(&sink->writing);
    int r = sink->is_overtaken ? 0 : fd_write_all(fd, bytes, deadline_in(HELPER_PATIENCE_MS));
    if (r == -EPIPE && sink->helper)
        r = finish_helper(sink) ?: r;
    return r < 0 && !sink->is_overtaken ? fail_code(err, r, "write '%s'", sink->path) : 0;
}

static void sink_free(struct sink *sink)
{
    pthread_mutex_lock(&lock);
    LIST_REMOVE(sink, link);
    pthread_mutex_unlock(&lock);

    job_free(&sink->helper);
    close_fd(&sink->helper_input);
    close_fd(&sink->fd);
    free(sink->path);
    free(sink);
}

static int finish(struct sink *sink, const json_t *metadata, struct error *err)
{
    int r = sink->helper ? finish_helper(sink) : 0;

    WITH_LOCK(&sink->writing);
    if (sink->is_overtaken)
        return 0;
    if (r < 0)
        return fail_code(err, r, "write '%s'", sink->path);
    return metadata_write(sink->fd, metadata, err) < 0 ? fail_context(err, "%s", sink->path) : 0;
}

int sink_commit(struct sink **sink, const json_t *metadata, struct error *err)
{
    int r = finish(*sink, metadata, err);
    if (r >= 0)
        sink_free(take_ptr(sink));
    return r;
}

static void remove_if_ours(const struct sink *sink)
{
    /* We wrote through any link, so it is the target that would be short. */
    _auto_free_ char *target = realpath(sink->path, NULL);
    struct stat st;

    WITH_LOCK(&lock);
    if (target && !sink->is_overtaken && stat(target, &st) == 0 && is_same_file(&st, &sink->file))
        unlink(target);
}

void sink_discard(struct sink **sink)
{
    struct sink *discarded = take_ptr(sink);
    if (!discarded)
        return;

    if (discarded->helper)
        job_kill(discarded->helper);
    remove_if_ours(discarded);
    sink_free(discarded);
}
