#include "supervisor/namespace/launch.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/sched.h>
#include <linux/securebits.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/subprocess.h"
#include "base/unix.h"
#include "confine/seccomp.h"
#include "contract/guest.h"
#include "supervisor/namespace/network.h"
#include "supervisor/namespace/rootfs.h"
#include "supervisor/namespace/uids.h"
#include "supervisor/namespace/zygote.h"
#include "supervisor/storage/disk.h"

#define BLANK_DISK "blank.img"

/* What the guest takes with it. */
struct luggage {
    const struct stand_in *stand_in;
    struct cgroup_doors doors;
    int listener;
    int log;
    int control[2]; /* the guest's end and the worker's: "go" one way, a failure the other */
};

int site_prepare(struct site *site, struct error *err)
{
    (void)snprintf(site->stage, sizeof site->stage, "%s/stage", site->instance->run);
    _auto_free_ char *blank = xasprintf("%s/" BLANK_DISK, site->stage);

    if (rootfs_prepare_stage(site->stage, err) < 0 || seccomp_compile(&site->filter, err) < 0)
        return err->code;
    return disk_make_blank(blank, SANDBOX_DEFAULT_DISK_MB, err);
}

char *site_disk_path(const struct site *site, const char *id)
{
    return xasprintf("%s/disks/%s.img", site->instance->data, id);
}

int site_create_disk(const struct site *site, const char *id, uint32_t size_mb, int *ret_mount_fd,
                     struct error *err)
{
    _auto_free_ char *image = site_disk_path(site, id);
    _auto_free_ char *blank = xasprintf("%s/" BLANK_DISK, site->stage);

    return disk_create(image, size_mb, size_mb == SANDBOX_DEFAULT_DISK_MB ? blank : NULL,
                       ret_mount_fd, err);
}

int site_open_guest_lines(const struct site *site, const char *id, int *ret_listener, int *ret_log,
                          struct error *err)
{
    _auto_free_ char *socket_path = instance_guest_socket(site->instance, id);
    _auto_free_ char *log_path = xasprintf("%s/logs/%s", site->instance->run, id);

    *ret_listener = unix_listen(socket_path, SOCK_STREAM, UID_GATEWAY);
    if (*ret_listener < 0)
        return fail_code(err, *ret_listener, "listen on %s", socket_path);

    /* Open for reading too, so that its lines wait while there is no gateway. */
    if ((mkfifo(log_path, 0600) < 0 && errno != EEXIST) ||
        chown(log_path, UID_GATEWAY, UID_EGRESS) < 0 || chmod(log_path, 0620) < 0 ||
        (*ret_log = open(log_path, O_RDWR | O_NONBLOCK | O_CLOEXEC)) < 0)
        return fail_errno(err, "create %s", log_path);
    return 0;
}

static int pack_luggage(const struct site *site, const char *id, struct luggage *luggage,
                        struct error *err)
{
    if (site_open_guest_lines(site, id, &luggage->listener, &luggage->log, err) < 0)
        return err->code;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, luggage->control) < 0)
        return fail_errno(err, "make the guest's sockets");
    return 0;
}

/* PID 1 of the new namespaces, from its birth to the guest's first instruction. */
static int become_guest(const struct site *site, struct luggage *luggage, struct error *err)
{
    const struct stand_in *stand_in = luggage->stand_in;
    int kernel_socket;
    char go;

    /* Limits first: all that follows is charged to the sandbox, which sees its cgroup as "/". */
    close_fd(&luggage->control[1]);
    if (confine_join_cgroups(luggage->doors.guest, CGROUP_COUNT) < 0 ||
        unshare(CLONE_NEWCGROUP) < 0)
        return fail_errno(err, "join the cgroup");

    /* Meanwhile the worker maps our uids and assembles the root. */
    if (unix_receive(luggage->control[0], &go, 1, &kernel_socket, 1) != 1)
        return fail(err, -ECANCELED, "the worker has gone");
    if (setresgid(0, 0, 0) < 0 || setgroups(0, NULL) < 0 || setresuid(0, 0, 0) < 0 ||
        setsid() < 0 || sethostname(GUEST_HOST_NAME, sizeof GUEST_HOST_NAME - 1) < 0 ||
        chdir(site->stage) < 0)
        return fail_errno(err, "become the sandbox's root");
    if (rootfs_add_terminals(err) < 0 || rootfs_enter(err) < 0)
        return err->code;

    int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    int fds[] = {
        null,
        null,
        null,
        [GUEST_FD_LISTENER] = luggage->listener,
        [GUEST_FD_LOG] = luggage->log,
        [GUEST_FD_WARM_KERNEL] = stand_in ? stand_in->socket_fd : kernel_socket,
        [GUEST_FD_MEMORY_EVENTS] = luggage->doors.memory_events,
        [GUEST_FD_JOIN_FIRST] = luggage->doors.work[0],
        luggage->doors.work[1],
        luggage->doors.work[2],
        [GUEST_FD_COUNT] = luggage->control[0],
    };
    if (null < 0 || fd_arrange(fds, ARRAY_SIZE(fds)) < 0)
        return fail_errno(err, "arrange the guest's descriptors");
    luggage->control[0] = GUEST_FD_COUNT;

    subprocess_reset_signals();
    if (fcntl(luggage->control[0], F_SETFD, FD_CLOEXEC) < 0 || confine_set_limits() < 0 ||
        confine_finish(&site->filter) < 0)
        return fail_errno(err, "confine the guest");
    const char *program = stand_in ? stand_in->program : GUEST_PROGRAM;
    execve(program, (char *[]){basename(program), NULL}, (char *[]){NULL});
    return fail_errno(err, "run the guest");
}

/* The kernel charges per-user counts, such as inotify's, to whoever creates a user namespace, so
 * the creator is the sandbox's own root. It keeps our capabilities for the call, because some
 * hosts forbid user namespaces to the unprivileged. */
static int clone_guest(const struct site *site, struct luggage *luggage, struct launched *launched,
                       struct error *err)
{
    struct clone_args arguments = {
        .flags = CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC |
                 CLONE_NEWUTS | CLONE_PARENT | CLONE_PIDFD,
        .pidfd = (uintptr_t)&launched->fds[LAUNCHED_FD_GUEST],
    };

    if (prctl(PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP) < 0 || seteuid(launched->root_uid) < 0)
        return fail_errno(err, "take the sandbox's uid");

    launched->guest_pid = (pid_t)syscall(SYS_clone3, &arguments, sizeof arguments);
    if (launched->guest_pid == 0) {
        become_guest(site, luggage, err);
        unix_send(luggage->control[0], err, sizeof *err, NULL, 0);
        _exit(1);
    }
    if (launched->guest_pid < 0)
        return fail_errno(err, "create the namespaces");

    close_fd(&luggage->control[0]);
    if (seteuid(0) < 0 || prctl(PR_SET_PDEATHSIG, SIGKILL) < 0)
        return fail_errno(err, "return to root");
    return 0;
}

/* What needs the host's root: the disk, the mounts and the network. */
static int furnish(const struct site *site, const struct launch_order *order,
                   struct launched *launched, struct error *err)
{
    struct rootfs_parts parts = {
        .template_root = order->template_root,
        .root_uid = launched->root_uid,
        .cpu = order->size.cpu,
    };

    if (uids_map(launched->guest_pid, launched->root_uid, &parts.user_namespace_fd, err) < 0 ||
        site_create_disk(site, order->id, order->size.disk_mb, &parts.disk_mount_fd, err) < 0 ||
        (order->fill_disk && order->fill_disk(order, &parts, err) < 0))
        return err->code;
    launched->fds[LAUNCHED_FD_DISK] = parts.disk_mount_fd;
    if (setns(launched->fds[LAUNCHED_FD_GUEST], CLONE_NEWNS | CLONE_NEWNET) < 0 ||
        chdir(site->stage) < 0)
        return fail_errno(err, "enter the sandbox");
    if (rootfs_assemble(&parts, err) < 0)
        return err->code;
    return order->stand_in ? order->stand_in->furnish(order->stand_in, &parts, err) : 0;
}

static int await_exec(int control, struct error *err)
{
    /* The guest's end closes on exec. */
    ssize_t size = unix_receive(control, err, sizeof *err, NULL, 0);
    if (size == sizeof *err)
        return err->code;
    return size == 0 ? 0 : fail(err, -EIO, "the guest died before it started");
}

int sandbox_launch(const struct site *site, const struct launch_order *order,
                   struct launched *launched, struct error *err)
{
    _auto_free_ char *witness = xasprintf("%s/%s", site->cgroups.path[CGROUP_PIDS], order->id);
    struct luggage luggage = {.stand_in = order->stand_in};
    int kernel[2]; /* the guest's end and the kernel's */

    if (cgroup_create(&site->cgroups, order->id, &order->size, &luggage.doors, err) < 0 ||
        uids_claim(witness, &launched->root_uid, err) < 0 ||
        pack_luggage(site, order->id, &luggage, err) < 0 ||
        clone_guest(site, &luggage, launched, err) < 0 || furnish(site, order, launched, err) < 0)
        return err->code;

    /* Made only now, in the sandbox's network: a socket of the host's cannot be checkpointed. */
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, kernel) < 0)
        return fail_errno(err, "make the kernel's socket");
    /* If the guest has failed already, await_exec() says why. */
    if (unix_send(luggage.control[1], "", 1, &kernel[0], 1) < 0)
        shutdown(luggage.control[1], SHUT_WR);
    if (network_set_up(launched->fds + LAUNCHED_FD_LISTENERS, err) < 0 ||
        await_exec(luggage.control[1], err) < 0)
        return err->code;

    if (order->zygote_socket < 0)
        return 0;
    return zygote_fork_kernel(order->zygote_socket, launched->fds[LAUNCHED_FD_GUEST],
                              launched->root_uid, kernel[1], &luggage.doors, err);
}

/* A worker that died may have left a guest whose pid nobody knows. */
static void kill_stray_guest(const struct site *site, const char *id)
{
    pid_t pid = cgroup_guest_process(&site->cgroups, id);
    _auto_close_ int pidfd = pid > 0 ? pidfd_open(pid, 0) : -1;

    if (pidfd >= 0 && cgroup_guest_process(&site->cgroups, id) == pid)
        pidfd_send_signal(pidfd, SIGKILL, NULL, 0);
}

int sandbox_vacate(const struct site *site, const char *id, uid_t root_uid, struct error *err)
{
    _auto_free_ char *socket_path = instance_guest_socket(site->instance, id);
    _auto_free_ char *monitor_path = instance_monitor_socket(site->instance, id);
    int r;

    unlink(socket_path);
    unlink(monitor_path);
    while ((r = cgroup_remove(&site->cgroups, id, err)) == -EBUSY) {
        kill_stray_guest(site, id);
        clock_sleep_ms(2);
    }
    if (r < 0)
        return r;

    uids_release(root_uid);
    return 0;
}

int sandbox_erase_disk(const struct site *site, const char *id, struct error *err)
{
    _auto_free_ char *image = site_disk_path(site, id);
    return disk_erase(image, err);
}
