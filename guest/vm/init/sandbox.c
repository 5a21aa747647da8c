/* The sandbox inside the VM. Its root has the filter and the capabilities that it would have on
 * the host, so the way out begins with breaking this Linux. */
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/subprocess.h"
#include "base/unix.h"
#include "supervisor/cgroup/backend.h"
#include "supervisor/namespace/network.h"
#include "supervisor/namespace/redirect.h"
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

static int become_guest(const struct machine *machine, struct luggage *luggage, struct error *err)
{
    const struct vm_plan *plan = &machine->plan;

    if (setsid() < 0 || sethostname(GUEST_HOST_NAME, sizeof GUEST_HOST_NAME - 1) < 0)
        return fail_errno(err, "name the sandbox");
    if (rootfs_add_terminals(err) < 0 || rootfs_enter(err) < 0)
        return err->code;
    subprocess_reset_signals();
    if (confine_set_limits() < 0 || confine_finish(&plan->filter) < 0)
        return fail_errno(err, "confine the guest");

    warmers_start(&machine->warmers, plan, luggage->kernel, luggage->fds[GUEST_FD_JOIN_FIRST]);
    if (fd_arrange(luggage->fds, GUEST_FD_COUNT) == 0)
        execve(GUEST_PROGRAM, (char *[]){"areia-guest", NULL}, (char *[]){NULL});
    return fail_errno(err, "run the guest");
}

static int assemble_root(const struct machine *machine, struct error *err)
{
    _auto_close_ int disk =
        open_tree(machine->disk, "", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH);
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

/* Of the file system, and so in every mount namespace. */
static int set_root_mode(const char *mode, struct error *err)
{
    _auto_close_ int context = fspick(AT_FDCWD, STAGE "/root", FSPICK_CLOEXEC);

    if (context < 0 || fsconfig(context, FSCONFIG_SET_FLAG, mode, NULL, 0) < 0 ||
        fsconfig(context, FSCONFIG_CMD_RECONFIGURE, NULL, NULL, 0) < 0)
        return fail_errno(err, "make the sandbox's root %s", mode);
    return 0;
}

int sandbox_build(struct machine *machine, struct error *err)
{
    const unsigned long namespaces = CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWIPC | CLONE_NEWUTS;
    struct luggage luggage;

    /* The root is read-only while things warm up, so that they leave no files. */
    if (network_raise_loopback(err) < 0 || redirect_apply(&machine->plan.redirect, err) < 0 ||
        redirect_listen(machine->listeners, err) < 0 || assemble_root(machine, err) < 0 ||
        set_root_mode("ro", err) < 0 || warmers_prepare(&machine->warmers, err) < 0 ||
        pack_luggage(machine, &luggage, err) < 0)
        return err->code;

    machine->guest_pid =
        (pid_t)syscall(SYS_clone, namespaces | CLONE_PIDFD | SIGCHLD, NULL, &machine->guest_pidfd);
    if (machine->guest_pid < 0)
        return fail_errno(err, "create the namespaces");
    if (machine->guest_pid == 0)
        return become_guest(machine, &luggage, err);

    close_fd(&luggage.kernel);
    for (size_t i = 0; i < GUEST_FD_COUNT; i++)
        close_fd(&luggage.fds[i]);
    warmers_await_ready(&machine->warmers);
    return set_root_mode("rw", err);
}
