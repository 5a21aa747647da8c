#include "vm/init/warm.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/file.h"

#define FINISH_PATIENCE_MS 40000
#define COMMANDS "bash -l -c 'echo $(id -u) | cat'; " GUEST_PROGRAM

int warmers_prepare(struct warmers *warmers, struct error *err)
{
    for (size_t i = 0; i < WARM_COUNT; i++) {
        int pair[2];
        if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
            return fail_errno(err, "make a socket");
        warmers->ours[i] = pair[0];
        warmers->theirs[i] = pair[1];
    }
    return 0;
}

static void start(char *const *argv, int cue, int kernel_socket, int workload_door)
{
    struct error ignored;

    if (fork() != 0)
        return;
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    int fds[] = {null, null, null, kernel_socket, cue, workload_door};

    clearenv();
    setenv("PATH", "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", 1);
    setenv("HOME", "/root", 1);
    setenv("LANG", "C.UTF-8", 1);
    if (setsid() > 0 && fd_arrange(fds, ARRAY_SIZE(fds)) == 0 &&
        file_printf(AT_FDCWD, "/proc/self/oom_score_adj", &ignored, WORKLOAD_OOM_SCORE) == 0)
        execvp(argv[0], argv);
    _exit(EXIT_FAILURE);
}

/* A template may lack either program. Its cue then ends at once. */
void warmers_start(const struct warmers *warmers, const struct vm_plan *plan, int kernel_socket,
                   int workload_door)
{
    char *shell[] = {"bash", "--norc", "-c", COMMANDS "; echo >&4; read -u 4; " COMMANDS, NULL};
    char *python[] = {"python3", GUEST_TOOLS "/kernels/python/snapshot.py",
                      (char *)plan->warm_modules, NULL};

    if (plan->trusted)
        start(shell, warmers->theirs[WARM_SHELL], -1, -1);
    if (plan->warm)
        start(python, warmers->theirs[WARM_KERNEL], kernel_socket, workload_door);
}

void warmers_await_ready(struct warmers *warmers)
{
    char byte;

    for (size_t i = 0; i < WARM_COUNT; i++) {
        close_fd(&warmers->theirs[i]);
        (void)!read(warmers->ours[i], &byte, 1);
    }
}

int warmers_finish(struct warmers *warmers, struct error *err)
{
    const int64_t deadline = deadline_in(FINISH_PATIENCE_MS);

    for (size_t i = 0; i < WARM_COUNT; i++)
        shutdown(warmers->ours[i], SHUT_WR);
    for (size_t i = 0; i < WARM_COUNT; i++) {
        if (fd_wait(warmers->ours[i], POLLRDHUP, deadline) < 0)
            return fail(err, -ETIMEDOUT, "the template's programs did not wake up");
        close_fd(&warmers->ours[i]);
    }
    return 0;
}
