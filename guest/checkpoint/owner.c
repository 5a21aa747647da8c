/* Preloaded into CRIU for a restore. CRIU would create the sandbox's user namespace as the host's
 * root, and the kernel charges per-user counts, such as inotify's, to the creator: every restored
 * sandbox would draw on one allowance. So for that one call, CRIU takes the uid in AREIA_OWNER. */
#include <dlfcn.h>
#include <errno.h>
#include <linux/sched.h>
#include <linux/securebits.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define ARGUMENTS_MAX 6

static long (*real_syscall)(long number, ...);
static uid_t owner;

__attribute__((constructor)) static void prepare(void)
{
    const char *text = getenv("AREIA_OWNER");

    owner = text ? (uid_t)strtoul(text, NULL, 10) : 0;
    unsetenv("LD_PRELOAD");
}

static long clone_as_owner(const struct clone_args *arguments, long size)
{
    if (prctl(PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP) < 0 || seteuid(owner) < 0)
        return -1;

    long pid = real_syscall(SYS_clone3, arguments, size);
    int failure = errno;
    if ((pid != 0 && (seteuid(0) < 0 || prctl(PR_SET_SECUREBITS, 0) < 0)) ||
        prctl(PR_SET_DUMPABLE, 1) < 0)
        abort();
    errno = failure;
    return pid;
}

__attribute__((visibility("default"))) long syscall(long number, ...)
{
    long values[ARGUMENTS_MAX];
    va_list list;

    va_start(list, number);
    const struct clone_args *first = va_arg(list, void *);
    for (size_t i = 1; i < ARGUMENTS_MAX; i++)
        values[i] = va_arg(list, long);
    va_end(list);

    if (!real_syscall)
        *(void **)&real_syscall = dlsym(RTLD_NEXT, "syscall");
    if (number == SYS_clone3 && owner && first && first->flags & CLONE_NEWUSER)
        return clone_as_owner(first, values[1]);
    return real_syscall(number, first, values[1], values[2], values[3], values[4], values[5]);
}
