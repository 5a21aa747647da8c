#include "supervisor/namespace/uids.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/pidfd.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"

static int lock_claims(void)
{
    _auto_close_ int fd = open(UID_CLAIMS, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 || flock(fd, LOCK_EX) < 0 ? -1 : take_fd(&fd);
}

static void drop_if_dangling(int claims, const char *name)
{
    if (faccessat(claims, name, F_OK, 0) < 0 && errno == ENOENT)
        unlinkat(claims, name, 0);
}

int uids_claim(const char *witness, uid_t *ret_first, struct error *err)
{
    const uint32_t blocks = UID_BLOCKS - 1, start = arc4random_uniform(blocks);

    if (directory_make(UID_CLAIMS, 0700, err) < 0)
        return err->code;
    _auto_close_ int claims = lock_claims();
    if (claims < 0)
        return fail_errno(err, "lock " UID_CLAIMS);

    for (uint32_t i = 0; i < blocks; i++) {
        uid_t first = UID_FIRST + (1 + (start + i) % blocks) * UID_BLOCK_SIZE;
        _auto_free_ char *name = xasprintf("%u", first);

        drop_if_dangling(claims, name);
        if (symlinkat(witness, claims, name) == 0) {
            *ret_first = first;
            return 0;
        }
        if (errno != EEXIST)
            return fail_errno(err, "claim a block of uids");
    }
    return fail(err, -EBUSY, "all %u blocks of uids are in use", blocks);
}

void uids_release(uid_t first)
{
    _auto_free_ char *name = xasprintf("%u", first);
    _auto_close_ int claims = lock_claims();
    _auto_closedir_ DIR *all = first == 0 ? opendir(UID_CLAIMS) : NULL;

    if (claims < 0)
        return;
    drop_if_dangling(claims, name);
    for (const char *other; (other = directory_next(all));)
        drop_if_dangling(claims, other);
}

int uids_map(pid_t pid, uid_t first, int *ret_namespace_fd, struct error *err)
{
    _auto_free_ char *path = xasprintf("/proc/%d", pid);
    _auto_close_ int process = open(path, O_PATH | O_CLOEXEC);

    if (process < 0 || (*ret_namespace_fd = openat(process, "ns/user", O_RDONLY | O_CLOEXEC)) < 0)
        return fail_errno(err, "open the user namespace");
    if (file_printf(process, "uid_map", err, "0 %u %u", first, UID_BLOCK_SIZE) < 0)
        return err->code;
    return file_printf(process, "gid_map", err, "0 %u %u", first, UID_BLOCK_SIZE);
}

int uids_open_process(uid_t first, pid_t pid)
{
    _auto_free_ char *path = xasprintf("/proc/%d/uid_map", pid);
    _auto_close_ int pidfd = pidfd_open(pid, 0);
    char map[128], *outside;
    struct error err;

    if (pidfd < 0)
        return errno == EINVAL || errno == ENOENT ? -ESRCH : -errno;
    /* If the pid was reused after the open, the descriptor is for a dead process: harmless. */
    if (file_read_text(AT_FDCWD, path, map, sizeof map, &err) < 0)
        return err.code == -EINVAL || err.code == -ENOENT ? -ESRCH : err.code;
    if (strtoul(map, &outside, 10) != 0 || strtoul(outside, NULL, 10) != first)
        return -ESRCH;
    return take_fd(&pidfd);
}
