#include "daemon/files/sink.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <sys/statfs.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "daemon/files/metadata.h"
#include "daemon/path.h"
#include "daemon/spawn.h"

#define HELPER_PATIENCE_MS 60000

struct sink {
    char *path;
    int fd;
    struct job *helper; /* may be NULL */
    int helper_input;
};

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

int sink_open(const char *path, const struct account *owner, struct sink **ret_sink,
              struct error *err)
{
    struct statfs fs;

    int r = path_make_parents(path, owner, err);
    if (r < 0 || (r = path_open_file(path, O_WRONLY | O_CREAT | O_TRUNC, err)) < 0)
        return r;

    _auto_sink_ struct sink *sink = xcalloc(1, sizeof *sink);
    *sink = (struct sink){.path = xstrdup(path), .fd = r, .helper_input = -1};
    if (fchown(sink->fd, owner->uid, owner->gid) < 0)
        return fail_errno(err, "chown '%s'", path);
    if (fstatfs(sink->fd, &fs) == 0 && fs.f_type == TMPFS_MAGIC && start_helper(sink, err) < 0)
        return err->code;
    *ret_sink = take_ptr(&sink);
    return 0;
}

int sink_write(struct sink *sink, struct slice bytes, struct error *err)
{
    int fd = sink->helper ? sink->helper_input : sink->fd;

    int r = fd_write_all(fd, bytes, deadline_in(HELPER_PATIENCE_MS));
    if (r == -EPIPE && sink->helper)
        r = finish_helper(sink) ?: r;
    return r < 0 ? fail_code(err, r, "write '%s'", sink->path) : 0;
}

static void sink_free(struct sink *sink)
{
    job_free(&sink->helper);
    close_fd(&sink->helper_input);
    close_fd(&sink->fd);
    free(sink->path);
    free(sink);
}

int sink_commit(struct sink **sink, const json_t *metadata, struct error *err)
{
    int r = (*sink)->helper ? finish_helper(*sink) : 0;
    if (r < 0)
        return fail_code(err, r, "write '%s'", (*sink)->path);
    if (metadata_write((*sink)->fd, metadata, err) < 0)
        return fail_context(err, "%s", (*sink)->path);

    sink_free(take_ptr(sink));
    return 0;
}

void sink_discard(struct sink **sink)
{
    struct sink *discarded = take_ptr(sink);
    if (!discarded)
        return;

    if (discarded->helper)
        job_kill(discarded->helper);
    /* We wrote through any link, so it is the target that would be short. */
    _auto_free_ char *target = realpath(discarded->path, NULL);
    if (target)
        unlink(target);
    sink_free(discarded);
}
