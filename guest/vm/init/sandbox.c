/* The sandbox inside the VM. Its root has the filter and the capabilities that it would have on
 * the host, so the way out begins with breaking this Linux. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/subprocess.h"
#include "base/unix.h"
#include "supervisor/cgroup/backend.h"
#include "supervisor/namespace/network.h"
#include "supervisor/namespace/rootfs.h"
#include "vm/init/init.h"

#define CGROUP_ROOT "/sys/fs/cgroup"

/* The guest's descriptors, by their numbers; and the other end of the warm kernel's socket. */
struct luggage {
    int fds[GUEST_FD_COUNT];
    int kernel;
};

static int make_cgroup(struct machine *machine, struct luggage *luggage, struct error *err)
{
    struct cgroup root = {.unified = true};

    for (size_t i = 0; i < CGROUP_COUNT; i++)
        slice_copy(SLICE(CGROUP_ROOT), root.path[i], sizeof root.path[i]);
    machine->workload = cgroup_child(&root, "work");
    if (cgroup_v2.delegate(&root, err) < 0 ||
        cgroup_mkdir(&machine->workload, CGROUP_COUNT, err) < 0)
        return err->code;

    int *fds = luggage->fds;
    fds[GUEST_FD_JOIN_FIRST] = open(CGROUP_ROOT "/work/cgroup.procs", O_WRONLY | O_CLOEXEC);
    fds[GUEST_FD_MEMORY_EVENTS] = open(CGROUP_ROOT "/work/memory.events", O_RDONLY | O_CLOEXEC);
    return 0;
}

static int pack_luggage(struct machine *machine, struct luggage *luggage, struct error *err)
{
    int *fds = luggage->fds, log[2], kernel[2];

    for (size_t i = 0; i < GUEST_FD_COUNT; i++)
        fds[i] = i <= STDERR_FILENO ? open("/dev/null", O_RDWR | O_CLOEXEC) : -1;
    if ((fds[GUEST_FD_LISTENER] = unix_listen(GUEST_SOCKET, SOCK_STREAM, 0)) < 0 ||
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, log) < 0 ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, kernel) < 0)
        return fail_errno(err, "make the guest's sockets");
    machine->log = log[0];
    fds[GUEST_FD_LOG] = log[1];
    fds[GUEST_FD_WARM_KERNEL] = kernel[0];
    luggage->kernel = kernel[1];
    return make_cgroup(machine, luggage, err);
}

/* With no warm kernel to load, a shell brings what commands need into the snapshot's cache. */
static void exec_warm_up(const struct vm_plan *plan, const struct luggage *luggage)
{
    const int null = luggage->fds[STDIN_FILENO];
    int fds[] = {null, null, null, luggage->kernel, luggage->fds[GUEST_FD_JOIN_FIRST]};
    struct error ignored;

    if (setsid() < 0 ||
        file_printf(AT_FDCWD, "/proc/self/oom_score_adj", &ignored, WORKLOAD_OOM_SCORE) < 0 ||
        fd_arrange(fds, ARRAY_SIZE(fds)) < 0)
        return;
    clearenv();
    setenv("PATH", "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", 1);
    setenv("HOME", "/root", 1);
    setenv("LANG", "C.UTF-8", 1);
    if (plan->warm)
        execlp("python3", "python3", GUEST_TOOLS "/kernels/python/snapshot.py", NULL);
    else
        execlp("bash", "bash", "--norc", "-c", "id; ls; cat /etc/profile", NULL);
}

static int become_guest(const struct vm_plan *plan, struct luggage *luggage, struct error *err)
{
    if (setsid() < 0 || sethostname(GUEST_HOST_NAME, sizeof GUEST_HOST_NAME - 1) < 0)
        return fail_errno(err, "name the sandbox");
    if (rootfs_add_terminals(err) < 0 || rootfs_enter(err) < 0)
        return err->code;
    subprocess_reset_signals();
    if (confine_set_limits() < 0 || confine_finish(&plan->filter) < 0)
        return fail_errno(err, "confine the guest");

    if (fork() == 0) {
        exec_warm_up(plan, luggage);
        _exit(1);
    }
    if (fd_arrange(luggage->fds, GUEST_FD_COUNT) == 0)
        execve(GUEST_PROGRAM, (char *[]){"areia-guest", NULL}, (char *[]){NULL});
    return fail_errno(err, "run the guest");
}

static int assemble_root(const struct machine *machine, struct error *err)
{
    _auto_close_ int disk = open_tree(machine->disk, "", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH);
    const struct rootfs_parts parts = {
        .template_root = TEMPLATE,
        .disk_mount_fd = disk,
        .user_namespace_fd = -1,
        .cpu = machine->plan.machine.cpu,
    };

    if (chdir(STAGE) < 0)
        return fail_errno(err, "enter " STAGE);
    return rootfs_prepare_stage(STAGE, err) ?: rootfs_assemble(&parts, err);
}

static int remount_root(unsigned long flags, struct error *err)
{
    if (mount(NULL, STAGE "/root", NULL, MS_REMOUNT | MS_NODEV | flags, NULL) < 0)
        return fail_errno(err, "remount the sandbox's root");
    return 0;
}

int sandbox_build(struct machine *machine, struct error *err)
{
    const unsigned long namespaces = CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWIPC | CLONE_NEWUTS;
    struct luggage luggage;

    /* The root is read-only while things warm up, so that they leave no files. */
    if (network_raise_loopback(err) < 0 || redirect_apply(&machine->plan.redirect, err) < 0 ||
        redirect_listen(machine->listeners, err) < 0 || assemble_root(machine, err) < 0 ||
        remount_root(MS_RDONLY, err) < 0 || pack_luggage(machine, &luggage, err) < 0)
        return err->code;

    machine->guest_pid =
        (pid_t)syscall(SYS_clone, namespaces | CLONE_PIDFD | SIGCHLD, NULL, &machine->guest_pidfd);
    if (machine->guest_pid < 0)
        return fail_errno(err, "create the namespaces");
    if (machine->guest_pid == 0)
        return become_guest(&machine->plan, &luggage, err);

    close_fd(&luggage.kernel);
    fd_wait(luggage.fds[GUEST_FD_WARM_KERNEL], POLLIN, NO_DEADLINE);
    for (size_t i = 0; i < GUEST_FD_COUNT; i++)
        close_fd(&luggage.fds[i]);
    return remount_root(0, err);
}
