#include "supervisor/namespace/network.h"

#include <errno.h>
#include <fcntl.h>
#include <net/if.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/fd.h"
#include "supervisor/namespace/redirect.h"

int network_raise_loopback(struct error *err)
{
    struct ifreq loopback = {.ifr_name = "lo", .ifr_flags = IFF_UP | IFF_LOOPBACK};

    _auto_close_ int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || ioctl(fd, SIOCSIFFLAGS, &loopback) < 0)
        return fail_errno(err, "bring up loopback");
    return 0;
}

int network_set_up(int ret_listeners[static NETWORK_FDS_MAX], struct error *err)
{
    return network_raise_loopback(err) ?: redirect_install(err) ?: redirect_listen(ret_listeners, err);
}

static void come_home(int *home)
{
    /* Staying in a tenant's network is not an option. */
    if (*home >= 0 && setns(*home, CLONE_NEWNET) < 0)
        abort();
    close_fd(home);
}

static int visit(int guest_pidfd, int *ret_home, struct error *err)
{
    _auto_close_ int home = open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC);
    if (home < 0 || setns(guest_pidfd, CLONE_NEWNET) < 0)
        return fail_errno(err, "enter the sandbox's network");

    *ret_home = take_fd(&home);
    return 0;
}

int network_open_listeners(int guest_pidfd, int ret_listeners[static NETWORK_FDS_MAX],
                           struct error *err)
{
    _cleanup_(come_home) int home = -1;
    return visit(guest_pidfd, &home, err) < 0 ? err->code : redirect_listen(ret_listeners, err);
}

int network_open_socket(int guest_pidfd, int family, int *ret_fd, struct error *err)
{
    _cleanup_(come_home) int home = -1;

    if (family != AF_INET && family != AF_INET6)
        return fail(err, -EAFNOSUPPORT, "address family %d is not for sandboxes", family);
    if (visit(guest_pidfd, &home, err) < 0)
        return err->code;

    *ret_fd = socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    return *ret_fd < 0 ? fail_errno(err, "make a socket in the sandbox") : 0;
}
