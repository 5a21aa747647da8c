/* Preloaded, it stops a program for good just before its Nth change to a file, where N is
 * $CRASH_AT, and says so on standard error. Children share the count. */
#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static long *remaining;

__attribute__((constructor)) static void start_counting(void)
{
    const char *count = getenv("CRASH_AT");

    remaining =
        mmap(NULL, sizeof *remaining, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    *remaining = count ? strtol(count, NULL, 10) : 0;
}

/* The test does the killing: a child that has given up root cannot reach its parent. */
static void count_one(void)
{
    if (--*remaining == 0) {
        fprintf(stderr, "stopped %d\n", getpid());
        raise(SIGSTOP);
    }
}

#define COUNTED(type, name, parameters, arguments)                     \
    type name parameters                                               \
    {                                                                  \
        count_one();                                                   \
        return ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))arguments; \
    }

COUNTED(ssize_t, write, (int fd, const void *buf, size_t n), (fd, buf, n))
COUNTED(ssize_t, pwrite64, (int fd, const void *buf, size_t n, off64_t offset),
        (fd, buf, n, offset))
COUNTED(int, ftruncate64, (int fd, off64_t length), (fd, length))
COUNTED(int, fsync, (int fd), (fd))
COUNTED(int, fdatasync, (int fildes), (fildes))
COUNTED(int, rename, (const char *old, const char *new), (old, new))
COUNTED(int, unlink, (const char *name), (name))
