#include "daemon/reaper.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/thread.h"

struct watch {
    struct watch *next;
    pid_t pid;
    int status_fd;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct watch *watches;

static void report(int status_fd, int status)
{
    fd_write_all(status_fd, (struct slice){(const char *)&status, sizeof status}, 0);
}

static bool reap_one(void)
{
    int status;

    WITH_LOCK(&lock);
    pid_t pid = waitpid(-1, &status, WNOHANG | __WALL);
    for (struct watch **link = &watches; *link; link = &(*link)->next) {
        struct watch *watch = *link;
        if (watch->pid == pid) {
            report(watch->status_fd, status);
            close_fd(&watch->status_fd);
            *link = watch->next;
            free(watch);
            break;
        }
    }
    return pid > 0;
}

void reaper_run(int summons, void (*answer)(void))
{
    sigset_t all;

    /* Any other signal but SIGCHLD comes from the workload, and is dropped. */
    sigfillset(&all);
    for (;;)
        if (!reap_one() && sigwaitinfo(&all, NULL) == summons)
            answer();
}

int reaper_watch(pid_t pid, int status_fd, struct error *err)
{
    _auto_close_ int fd = status_fd;
    siginfo_t unused;

    WITH_LOCK(&lock);
    if (waitid(P_PID, (id_t)pid, &unused, WEXITED | WNOHANG | WNOWAIT) < 0)
        return fail_errno(err, "watch process %d", pid);

    struct watch *watch = xcalloc(1, sizeof *watch);
    *watch = (struct watch){.next = watches, .pid = pid, .status_fd = take_fd(&fd)};
    watches = watch;
    return 0;
}

int keeper_run(pid_t leader)
{
    int status;

    prctl(PR_SET_NAME, KEEPER_NAME);
    for (pid_t pid; (pid = waitpid(-1, &status, __WALL)) > 0 || errno == EINTR;) {
        if (pid == leader) {
            report(STDIN_FILENO, status);
            leader = 0;
        }
    }
    return 0;
}
