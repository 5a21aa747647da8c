/* Preloaded into the server. The file $DIE_AT holds a count of steps that all its processes share,
 * and the one that takes the last step is killed just before. A step is anything that another
 * process or the disk gets to know of. */
#include <dlfcn.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

static atomic_long *remaining;

__attribute__((constructor)) static void start_counting(void)
{
    const char *path = getenv("DIE_AT");
    int fd = path ? open(path, O_RDWR | O_CLOEXEC) : -1;

    if (fd < 0)
        return;
    remaining = mmap(NULL, sizeof *remaining, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    close(fd);
}

#define STEP(type, name, parameters, arguments)                        \
    type name parameters                                               \
    {                                                                  \
        if (remaining && atomic_fetch_sub(remaining, 1) == 1)          \
            raise(SIGKILL);                                            \
        return ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))arguments; \
    }

STEP(ssize_t, sendmsg, (int fd, const struct msghdr *message, int flags), (fd, message, flags))
STEP(int, fsync, (int fd), (fd))
STEP(int, fdatasync, (int fildes), (fildes))
STEP(int, rename, (const char *old, const char *new), (old, new))
STEP(int, unlink, (const char *name), (name))
