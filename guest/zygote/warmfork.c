/* The zygote's loop, which zygote.py loads as a library. A kernel needs three new processes:
 *
 *   joiner   enters the sandbox's cgroups and namespaces, but stays in the host's pid namespace
 *   parent   is born in the sandbox's pid namespace, and exits so that the guest adopts
 *   kernel   returns to Python
 *
 * The first two borrow the zygote's memory through vfork(), so its page tables are copied once.
 * They change nothing in it but errno and the stack below their caller. */
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/unix.h"
#include "confine/confine.h"
#include "contract/guest.h"
#include "contract/zygote.h"

#define NAMESPACES                                                                             \
    (CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS | \
     CLONE_NEWCGROUP)

struct order {
    struct filter filter;
    struct fork_request request;
    int fds[FORK_FD_COUNT];
};

__attribute__((visibility("default"))) int areia_warm_fork_serve(void);

static bool become_kernel(const struct order *order)
{
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    int fds[] = {null, null, null, order->fds[FORK_FD_SOCKET], order->fds[FORK_FD_DONE]};

    /* Until the kernel is dumpable again, nothing in the sandbox can look into it. */
    if (null < 0 || setsid() < 0 || fd_arrange(fds, ARRAY_SIZE(fds)) < 0 ||
        confine_finish(&order->filter) < 0 || prctl(PR_SET_DUMPABLE, 1) < 0)
        return false;

    _auto_close_ int score = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    return write(score, WORKLOAD_OOM_SCORE, sizeof WORKLOAD_OOM_SCORE - 1) > 0 &&
           close(ARRAY_SIZE(fds) - 1) == 0;
}

/* Runs `body` in a child that borrows our memory. Returns true only in the kernel, which has a
 * copy of the stack and so can return through every frame. */
__attribute__((noinline)) static bool borrow_memory(void (*body)(const struct order *),
                                                    const struct order *order)
{
    pid_t child = vfork(); // NOLINT: the top of this file says why it is safe
    if (child == 0) {
        body(order); // NOLINT(*Vfork)
        return true; // NOLINT(*Vfork)
    }
    if (child > 0)
        TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
    return false;
}

static void be_parent(const struct order *order)
{
    if (fork() != 0 || !become_kernel(order))
        _exit(0);
}

static void be_joiner(const struct order *order)
{
    uid_t owner = order->request.root_uid;

    /* Bare system calls, because libc would apply the change to the zygote's threads too. */
    if (confine_join_cgroups(order->fds + FORK_FD_DOOR_FIRST, FORK_FD_COUNT - FORK_FD_DOOR_FIRST) <
            0 ||
        syscall(SYS_setresuid, owner, owner, owner) < 0 ||
        setns(order->fds[FORK_FD_GUEST], NAMESPACES) < 0 || syscall(SYS_setresgid, 0, 0, 0) < 0 ||
        !borrow_memory(be_parent, order))
        _exit(0);
}

/* Returns 0 in each new kernel, and never in the zygote. */
int areia_warm_fork_serve(void)
{
    static struct order order;

    if (prctl(PR_SET_DUMPABLE, 0) < 0 ||
        unix_receive(ZYGOTE_FD, &order.filter, sizeof order.filter, NULL, 0) != sizeof order.filter)
        _exit(EXIT_FAILURE);

    while (unix_receive(ZYGOTE_FD, &order.request, sizeof order.request, order.fds,
                        FORK_FD_COUNT) == sizeof order.request) {
        if (borrow_memory(be_joiner, &order))
            return 0;
        for (size_t i = 0; i < FORK_FD_COUNT; i++)
            close_fd(&order.fds[i]);
    }
    _exit(EXIT_SUCCESS);
}
