/* Preloaded into CRIU, to change a few system calls for which it has no option. */
#include <dlfcn.h>
#include <errno.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sched.h>
#include <linux/securebits.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <sched.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#define ARGUMENTS_MAX 6
#define EXPORTED __attribute__((visibility("default")))

union argument {
    long number;
    const struct clone_args *clone;
};

static uid_t owner;

__attribute__((constructor)) static void prepare(void)
{
    const char *text = getenv("AREIA_OWNER");

    owner = text ? (uid_t)strtoul(text, NULL, 10) : 0;
    unsetenv("LD_PRELOAD");
}

/* The capabilities stay. */
static int act_as(uid_t user)
{
    return prctl(PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP) ?: seteuid(user) ?: prctl(PR_SET_SECUREBITS, 0);
}

/* Two calls are made as the sandbox's root, whose uid is in AREIA_OWNER:
 * - The one that creates its user namespace. The kernel charges per-user counts, such as
 *   inotify's, to the creator, so as the host's root all sandboxes would draw on one allowance.
 * - Reading its limits, which on a host without CAP_SYS_RESOURCE only that creator may do. */
static bool is_for_owner(long number, const union argument *values)
{
    if (number == SYS_clone3)
        return values[0].clone && values[0].clone->flags & CLONE_NEWUSER;
    return number == SYS_prlimit64 && (pid_t)values[0].number != 0 && !values[2].number &&
           (pid_t)values[0].number != getpid();
}

// NOLINTNEXTLINE(*parameter-name): libc's names are reserved
EXPORTED long syscall(long number, ...)
{
    static long (*real)(long number, ...);
    union argument values[ARGUMENTS_MAX];
    va_list list;

    va_start(list, number);
    for (size_t i = 0; i < ARGUMENTS_MAX; i++)
        values[i].number = va_arg(list, long);
    va_end(list);
    if (!real)
        *(void **)&real = dlsym(RTLD_NEXT, "syscall");

    bool as_owner = is_for_owner(number, values);
    if (as_owner && act_as(owner) < 0)
        return -1;
    long result = real(number, values[0].number, values[1].number, values[2].number,
                       values[3].number, values[4].number, values[5].number);
    int failure = errno;
    bool is_child = number == SYS_clone3 && result == 0;
    if (as_owner && ((!is_child && act_as(0) < 0) || prctl(PR_SET_DUMPABLE, 1) < 0))
        abort();
    errno = failure;
    return result;
}

struct socket_query {
    struct nlmsghdr header;
    struct inet_diag_req_v2 body;
};

/* CRIU 4.1 gives up on a kernel without UDP-Lite. A sandbox cannot make such a socket, so the
 * question about them becomes one that finds nothing. */
EXPORTED ssize_t sendmsg(int fd, const struct msghdr *message, int flags)
{
    const struct sockaddr *to = message->msg_name;

    if (to && to->sa_family == AF_NETLINK && message->msg_iovlen == 1 &&
        message->msg_iov->iov_len >= sizeof(struct socket_query)) {
        struct socket_query *query = message->msg_iov->iov_base;

        if (query->header.nlmsg_type == SOCK_DIAG_BY_FAMILY &&
            query->body.sdiag_protocol == IPPROTO_UDPLITE) {
            query->body.sdiag_protocol = IPPROTO_UDP;
            query->body.idiag_states = 0;
        }
    }
    return syscall(SYS_sendmsg, fd, message, flags);
}

/* A child of CRIU's becomes the sandbox's root, to see whether that owns the other namespaces. It
 * does, but the child cannot look: the memory of a restored guest belongs to the host's user
 * namespace, and is closed to others. */
EXPORTED int setns(int fd, int type)
{
    if (type == CLONE_NEWUSER && getuid() == owner)
        _exit(0);
    return (int)syscall(SYS_setns, fd, type);
}

/* CRIU 4.1 asks every socket about two options that Linux, since 6.16, has for Unix sockets only.
 */
// NOLINTNEXTLINE(*parameter-name): libc's names are reserved
EXPORTED int getsockopt(int fd, int level, int name, void *value, socklen_t *size)
{
    if (syscall(SYS_getsockopt, fd, level, name, value, size) == 0)
        return 0;
    if (errno != EOPNOTSUPP || level != SOL_SOCKET || (name != SO_PASSCRED && name != SO_PASSSEC))
        return -1;
    memset(value, 0, *size);
    return 0;
}
