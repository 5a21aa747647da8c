#include "base/beneath.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define TRIES_MAX 4096

int open_resolved(int dir_fd, const char *path, struct open_how how)
{
    int fd, tries = 0;

    how.flags |= O_CLOEXEC;
    /* EAGAIN: something was renamed or mounted, anywhere on the host, during the walk. */
    do
        fd = (int)syscall(SYS_openat2, dir_fd, path, &how, sizeof how);
    while (fd < 0 && errno == EAGAIN && ++tries < TRIES_MAX);
    return fd;
}

int open_folder_beneath(int root, const char *path, unsigned long long more_resolve_flags)
{
    const struct open_how how = {
        .flags = O_RDONLY | O_DIRECTORY,
        .resolve = RESOLVE_BENEATH | RESOLVE_NO_XDEV | RESOLVE_NO_MAGICLINKS | more_resolve_flags,
    };

    return open_resolved(root, path, how);
}
