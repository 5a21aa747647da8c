#include "supervisor/saved/files.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/subprocess.h"
#include "contract/instance.h"
#include "supervisor/saved/complaint.h"

static int open_namespace(const char *map, int *ret_fd, struct error *err)
{
    pid_t parent = getpid(), pid = (pid_t)syscall(SYS_clone, CLONE_NEWUSER | SIGCHLD, 0, 0, 0, 0);

    if (pid == 0) {
        if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent)
            pause();
        _exit(0);
    }
    if (pid < 0)
        return fail_errno(err, "make a user namespace");

    _auto_free_ char *path = xasprintf("/proc/%d", pid);
    _auto_close_ int process = open(path, O_PATH | O_CLOEXEC);
    int r = file_printf(process, "uid_map", err, "%s", map)
                ?: file_printf(process, "gid_map", err, "%s", map);
    if (r == 0 && (*ret_fd = openat(process, "ns/user", O_RDONLY | O_CLOEXEC)) < 0)
        r = fail_errno(err, "open a user namespace");
    kill(pid, SIGKILL);
    waitpid(pid, NULL, 0);
    return r;
}

int files_open_block(uid_t root_uid, int *ret_namespace_fd, struct error *err)
{
    _auto_free_ char *map = xasprintf("0 %u %u", root_uid, UID_BLOCK_SIZE);
    return open_namespace(map, ret_namespace_fd, err);
}

int files_shift_owners(int mount_fd, uid_t root_uid, struct error *err)
{
    _auto_free_ char *map = xasprintf("0 %u %u\n%u 0 1", root_uid, UID_BLOCK_SIZE, UID_BLOCK_SIZE);
    _auto_close_ int users = -1;

    if (open_namespace(map, &users, err) < 0)
        return err->code;
    struct mount_attr attributes = {.attr_set = MOUNT_ATTR_IDMAP, .userns_fd = (uint64_t)users};
    if (mount_setattr(mount_fd, "", AT_EMPTY_PATH, &attributes, sizeof attributes) < 0)
        return fail_errno(err, "shift the owners of the saved state");
    return 0;
}

int files_copy(int from_folder, const char *name, int to_folder, struct error *err)
{
    _auto_close_ int complaints = memfd_create("cp", MFD_CLOEXEC);
    pid_t parent = getpid(), pid = complaints < 0 ? -1 : fork();
    int status;

    if (pid == 0) {
        int fds[] = {to_folder, complaints, complaints};

        subprocess_reset_signals();
        /* Named outright, a failure to keep an attribute counts as one. */
        if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent &&
            fchdir(from_folder) == 0 && fd_arrange(fds, ARRAY_SIZE(fds)) == 0)
            execlp("cp", "cp", "-ax", "--preserve=xattr", name, "/proc/self/fd/0/", NULL);
        _exit(127);
    }
    if (pid < 0 || TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
        return fail_errno(err, "run cp");
    return status == 0 ? 0 : complaint_of_cp(complaints, err);
}

int files_write(int folder, const char *name, struct slice contents, mode_t mode, struct error *err)
{
    _auto_close_ int fd = openat(folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    int r = fd < 0 ? -errno : fd_write_all(fd, contents, NO_DEADLINE);

    return r < 0 ? fail_code(err, r, "write %s", name) : 0;
}

int files_clone_mount(int folder, const char *path, struct error *err)
{
    int tree = open_tree(folder, path, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_SYMLINK_NOFOLLOW);
    return tree < 0 ? fail_errno(err, "clone the mount of %s", path) : tree;
}

int files_borrow_mount(int guest_pidfd, const char *path, struct error *err)
{
    struct mount_attr attributes = {.attr_set = MOUNT_ATTR_NOSYMFOLLOW | MOUNT_ATTR_NODEV};
    _auto_close_ int home = open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC);

    if (home < 0 || setns(guest_pidfd, CLONE_NEWNS) < 0)
        return fail_errno(err, "enter the sandbox");
    _auto_close_ int tree = files_clone_mount(AT_FDCWD, path, err);
    /* Going on would run the tenant's programs as root. */
    if (setns(home, CLONE_NEWNS) < 0)
        abort();
    if (tree >= 0 && mount_setattr(tree, "", AT_EMPTY_PATH, &attributes, sizeof attributes) < 0)
        return fail_errno(err, "restrict the mount of %s", path);
    return tree < 0 ? err->code : take_fd(&tree);
}

int files_attach(int mount_fd, const char *stage, struct error *err)
{
    static bool unshared;

    /* Only once: a new namespace would leave earlier mounts' descriptors behind in the old. */
    if (!unshared && instance_unshare_mounts(err) < 0)
        return err->code;
    unshared = true;
    if (chdir(stage) < 0 || move_mount(mount_fd, "", AT_FDCWD, "disk", MOVE_MOUNT_F_EMPTY_PATH) < 0)
        return fail_errno(err, "attach a mount");
    return 0;
}
