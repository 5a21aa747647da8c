#include "supervisor/layers/unpacker.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/sched.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/beneath.h"
#include "base/fd.h"
#include "base/unix.h"
#include "confine/confine.h"
#include "supervisor/namespace/uids.h"

/* A new program has none of the supervisor's memory, arguments or environment. */
static int exec_unpacker(int control, int input, int report, const char *empty, struct error *err)
{
    int null = open("/dev/null", O_WRONLY | O_CLOEXEC);
    int fds[UNPACKER_FD_COUNT] = {
        [UNPACKER_FD_INPUT] = input,
        null,
        null,
        [UNPACKER_FD_REPORT] = report,
        [UNPACKER_FD_EMPTY] = open(empty, O_PATH | O_CLOEXEC),
    };
    char go;

    if (unix_receive(control, &go, 1, &fds[UNPACKER_FD_TREE], 1) == 1 && setresgid(0, 0, 0) == 0 &&
        setgroups(0, NULL) == 0 && setresuid(0, 0, 0) == 0 && confine_set_limits() == 0 &&
        prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && fd_arrange(fds, UNPACKER_FD_COUNT) == 0)
        execve("/proc/self/exe", (char *[]){"areia", "unpacker", NULL}, (char *[]){NULL});
    return fail_errno(err, "start the unpacker");
}

/* Through this mount, what the unpacker's user N makes belongs to N on disk. */
static int send_tree(const struct unpacker *unpacker, const struct draft *draft, int control,
                     struct error *err)
{
    _auto_close_ int users = -1, tree = -1;

    if (uids_map(unpacker->pid, unpacker->root_uid, &users, err) < 0)
        return err->code;
    struct mount_attr attributes = {
        .attr_set = MOUNT_ATTR_IDMAP | MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC,
        .userns_fd = (uint64_t)users,
    };
    if (mkdirat(draft->fd, "tree", 0755) < 0 ||
        (tree = open_tree(draft->fd, "tree", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC)) < 0 ||
        mount_setattr(tree, "", AT_EMPTY_PATH, &attributes, sizeof attributes) < 0)
        return fail_errno(err, "make an id-mapped mount in the data folder");

    int r = unix_send(control, "", 1, &tree, 1);
    return r < 0 ? fail_code(err, r, "start the unpacker") : 0;
}

int unpacker_start(const struct draft *draft, const char *empty,
                   const struct extract_limits *limits, struct unpacker *unpacker,
                   struct error *err)
{
    struct clone_args arguments = {
        .flags = CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC,
        .exit_signal = SIGCHLD,
    };
    int control[2], stream[2];

    if (uids_claim(draft->path, &unpacker->root_uid, err) < 0)
        return err->code;
    _auto_close_ int report = memfd_create("report", MFD_CLOEXEC);
    if (report < 0 || ftruncate(report, sizeof *unpacker->report) < 0 ||
        !(unpacker->report = unpacker_map_report(report)))
        return fail_errno(err, "start the unpacker");
    unpacker->report->limits = *limits;
    fail(&unpacker->report->error, -EIO, "the unpacker could not run");

    if (pipe2(stream, O_CLOEXEC) < 0 ||
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, control) < 0 ||
        (unpacker->pid = (pid_t)syscall(SYS_clone3, &arguments, sizeof arguments)) < 0)
        return fail_errno(err, "start the unpacker");
    if (unpacker->pid == 0) {
        close(control[0]);
        exec_unpacker(control[1], stream[0], report, empty, &unpacker->report->error);
        _exit(1);
    }

    _auto_close_ int ours = control[0];
    close(control[1]);
    close(stream[0]);
    unpacker->input = stream[1];
    (void)fcntl(unpacker->input, F_SETPIPE_SZ, (int)MIB);
    return send_tree(unpacker, draft, ours, err);
}

static int mark_opaque(const struct draft *draft, struct slice paths, struct error *err)
{
    _auto_close_ int tree = openat(draft->fd, "tree", O_PATH | O_CLOEXEC);

    for (struct slice path; slice_take_until(&paths, '\0', &path);) {
        _auto_close_ int folder = open_folder_beneath(tree, path.ptr, 0);
        /* A later entry may have replaced the folder. */
        if (folder < 0 ? errno != ENOTDIR && errno != ENOENT
                       : fsetxattr(folder, OPAQUE_XATTR, "y", 1, 0) < 0)
            return fail_errno(err, "mark a replaced folder");
    }
    return 0;
}

int unpacker_finish(struct unpacker *unpacker, const struct draft *draft, uint64_t *ret_bytes,
                    struct error *err)
{
    const struct unpacker_report *report = unpacker->report;
    int status;

    close_fd(&unpacker->input);
    if (waitpid(unpacker->pid, &status, 0) < 0)
        return fail_errno(err, "wait for the unpacker");
    if (WIFSIGNALED(status))
        return fail(err, -EFBIG, "the unpacker ran out of time or memory, or crashed (signal %d)",
                    WTERMSIG(status));
    if (WEXITSTATUS(status) != 0) {
        int code = report->error.code;
        return fail_as_reported(err, code == -EFBIG || code == -ENOSPC ? code : -EBADMSG,
                                &report->error);
    }

    *ret_bytes = report->bytes;
    return mark_opaque(draft,
                       (struct slice){report->opaque, MIN(report->opaque_length, OPAQUE_MAX)}, err);
}
