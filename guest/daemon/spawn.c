/* Both children borrow our memory until they execute, as after vfork(). So nothing is copied, a
 * failure is reported by a plain store, and the keeper loads while the program already runs. In
 * return they must not allocate or lock, nor call glibc's set*id(), which acts on all our threads.
 */
#include "daemon/spawn.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"
#include "daemon/reaper.h"
#include "daemon/workload.h"

#define CHILD_STACK_SIZE (32 * KIB)
#define BORROWING (CLONE_VM | CLONE_VFORK | SIGCHLD)
#define NO_GROUP 65534

struct launch {
    const struct job_spec *spec;
    int status_fd;
    pid_t leader;              /* the kernel sets this before the leader runs… */
    atomic_int leader_borrows; /* …and clears this when it has let go of our memory */
    int failure;               /* an errno */
    const char *failed_step;
    _Alignas(16) char keeper_stack[CHILD_STACK_SIZE], leader_stack[CHILD_STACK_SIZE];
};

/* Ends the child if `result`, which is -1 with errno or a negative errno, is a failure. */
static void require(struct launch *launch, long result, const char *step)
{
    if (result >= 0)
        return;
    launch->failure = result == -1 ? errno : (int)-result;
    launch->failed_step = step;
    _exit(127);
}

static int place_descriptors(const struct job_spec *spec)
{
    int fds[JOB_FDS_MAX];

    for (int i = 0; i < spec->fd_count; i++) {
        fds[i] = spec->fds[i] >= 0 ? spec->fds[i] : open("/dev/null", O_RDWR | O_CLOEXEC);
        if (fds[i] < 0)
            return -errno;
    }
    return fd_arrange(fds, spec->fd_count);
}

static int become(const struct account *account)
{
    if (syscall(SYS_setgroups, account->group_count, account->groups) < 0 ||
        syscall(SYS_setresgid, account->gid, account->gid, account->gid) < 0 ||
        syscall(SYS_setresuid, account->uid, account->uid, account->uid) < 0)
        return -errno;
    return 0;
}

/* As execvpe(), which would search our PATH instead of the program's. */
static int execute(char *const *argv, char *const *envp)
{
    struct slice directories = {0}, directory;
    char path[PATH_MAX];
    int failure = ENOENT;

    if (strchr(argv[0], '/'))
        return execve(argv[0], argv, envp);

    for (char *const *entry = envp; *entry; entry++) {
        struct slice value = slice_of(*entry);
        if (slice_take_prefix(&value, "PATH="))
            directories = value;
    }
    while (slice_take_field(&directories, ':', &directory)) {
        (void)snprintf(path, sizeof path, "%.*s/%s", SLICE_ARG(directory), argv[0]);
        execve(path, argv, envp);
        if (errno != ENOENT && errno != ENOTDIR)
            failure = errno;
    }
    errno = failure;
    return -1;
}

static int run_leader(void *argument)
{
    struct launch *launch = argument;
    const struct job_spec *spec = launch->spec;
    sigset_t none;

    require(launch, setsid(), "start a session");
    require(launch, chdir(spec->cwd ? spec->cwd : "/"), "enter the working directory");
    require(launch, workload_join(), "join the sandbox's limits");
    require(launch, place_descriptors(spec), "place descriptors");
    if (spec->terminal)
        require(launch, ioctl(STDIN_FILENO, TIOCSCTTY, 0), "take the terminal");
    if (spec->account)
        require(launch, become(spec->account), "change user");

    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    require(launch, execute(spec->argv, spec->envp), "execute");
    return 127;
}

/* The keeper stays under the guest's limits and keeps every signal blocked. */
static int run_keeper(void *argument)
{
    struct launch *launch = argument;
    char leader[sizeof "-2147483648"];

    require(launch, prctl(PR_SET_CHILD_SUBREAPER, 1), "become a subreaper");
    int r = clone(run_leader, launch->leader_stack + CHILD_STACK_SIZE,
                  BORROWING | CLONE_PARENT_SETTID | CLONE_CHILD_CLEARTID, launch, &launch->leader,
                  NULL, &launch->leader_borrows);
    require(launch, r, "fork");
    if (launch->failure)
        return 127;

    /* Unequal group ids keep root from tracing the keeper between exec and its main(). */
    (void)snprintf(leader, sizeof leader, "%d", launch->leader);
    if (syscall(SYS_setresgid, NO_GROUP, -1, -1) == 0 &&
        fd_arrange((int[]){launch->status_fd}, 1) == 0)
        execve(OWN_PROGRAM, (char *[]){KEEPER_NAME, leader, NULL}, (char *[]){NULL});

    /* A program must not run without its keeper. */
    int failure = errno;
    kill(-launch->leader, SIGKILL);
    errno = failure;
    require(launch, -1, "start the keeper");
    return 127;
}

int spawn_job(const struct job_spec *spec, int status_fd, struct spawned *ret_spawned,
              struct error *err)
{
    /* Not initialized as a whole, which would touch every page of the stacks. */
    struct launch launch;
    _auto_close_ int keeper_fd = -1;

    launch.spec = spec;
    launch.status_fd = status_fd;
    launch.leader = launch.failure = 0;
    launch.leader_borrows = 1;
    pid_t keeper = clone(run_keeper, launch.keeper_stack + CHILD_STACK_SIZE,
                         BORROWING | CLONE_PIDFD, &launch, &keeper_fd);
    if (keeper < 0)
        return fail_errno(err, "fork");

    /* Only if the keeper was killed early can the leader still be running on our stack. */
    while (launch.leader > 0 && launch.leader_borrows)
        syscall(SYS_futex, &launch.leader_borrows, FUTEX_WAIT, 1, NULL);
    /* The leader's change of user has reset this, from fs.suid_dumpable, on the memory we shared.
     */
    prctl(PR_SET_DUMPABLE, 0);

    if (launch.failure)
        return fail_code(err, -launch.failure, "%s", launch.failed_step);
    if (launch.leader <= 0)
        return fail(err, -ECHILD, "the process was killed as it started");
    workload_confirm(launch.leader);
    *ret_spawned = (struct spawned){launch.leader, keeper, take_fd(&keeper_fd)};
    return 0;
}
