#include "supervisor/namespace/zygote.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <linux/securebits.h>
#include <poll.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/log.h"
#include "base/subprocess.h"
#include "base/unix.h"
#include "confine/seccomp.h"
#include "contract/guest.h"
#include "contract/instance.h"
#include "supervisor/namespace/rootfs.h"

#define FORK_TIMEOUT_MS 50000 /* the first one waits for the imports */

/* The zygote keeps CAP_SETUID alone. Its children use it to become the owner of a sandbox's user
 * namespace, which lets them in. Nesting all sandboxes in a namespace of the zygote's would need
 * no capability, but the kernel would then charge their inotify instances, queued signals and
 * the like to one common user. */
static int become_zygote(struct error *err)
{
    const uint64_t setuid_only = 1ULL << CAP_SETUID;
    const int no_root = SECBIT_NOROOT | SECBIT_NOROOT_LOCKED | SECBIT_NO_SETUID_FIXUP;

    if (prctl(PR_SET_SECUREBITS, no_root) < 0 || setgroups(0, NULL) < 0 ||
        setresgid(UID_ZYGOTE, UID_ZYGOTE, UID_ZYGOTE) < 0 ||
        setresuid(UID_ZYGOTE, UID_ZYGOTE, UID_ZYGOTE) < 0 || confine_set_limits() < 0 ||
        confine_keep_capabilities(setuid_only, setuid_only) < 0 ||
        prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, CAP_SETUID, 0, 0) < 0)
        return fail_errno(err, "give up root");
    return 0;
}

static int exec_zygote(const char *stage, const char *template_root, const char *modules,
                       int socket_fd, struct error *err)
{
    if (setsid() < 0 || unshare(CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS) < 0 ||
        sethostname(GUEST_HOST_NAME, sizeof GUEST_HOST_NAME - 1) < 0 || chdir(stage) < 0)
        return fail_errno(err, "make its namespaces");
    if (rootfs_assemble_for_zygote(template_root, err) < 0 || rootfs_enter(err) < 0 ||
        seccomp_load_for_zygote(err) < 0 || become_zygote(err) < 0)
        return err->code;

    int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    int fds[] = {null, null, STDERR_FILENO, [ZYGOTE_FD] = socket_fd};
    if (null < 0 || fd_arrange(fds, ARRAY_SIZE(fds)) < 0)
        return fail_errno(err, "arrange its descriptors");

    subprocess_reset_signals();
    clearenv();
    setenv("PATH", "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", 1);
    setenv("HOME", "/root", 1);
    setenv("LANG", "C.UTF-8", 1);
    execlp("python3", "python3", GUEST_TOOLS "/kernels/python/zygote.py", modules, NULL);
    return fail_errno(err, "run python3");
}

int zygote_start(const char *stage, const char *template_root, const char *modules,
                 const struct filter *filter, int *ret_socket, struct error *err)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return fail_errno(err, "make a socket for the zygote");
    _auto_close_ int ours = pair[0], theirs = pair[1];

    pid_t pid = unix_send(ours, filter, sizeof *filter, NULL, 0) < 0 ? -1 : fork();
    if (pid < 0)
        return fail_errno(err, "start the zygote");
    if (pid == 0) {
        exec_zygote(stage, template_root, modules, theirs, err);
        log_error("start the zygote: %s", err->message);
        _exit(1);
    }
    *ret_socket = take_fd(&ours);
    return 0;
}

int zygote_fork_kernel(int zygote_socket, int guest_pidfd, uid_t root_uid, int kernel_socket,
                       const struct cgroup_doors *doors, struct error *err)
{
    int done[2];
    if (pipe2(done, O_CLOEXEC) < 0)
        return fail_errno(err, "make a pipe");
    _auto_close_ int done_read = done[0], done_write = done[1];

    struct fork_request request = {root_uid};
    int fds[FORK_FD_COUNT] = {guest_pidfd, kernel_socket, done_write};
    size_t count = FORK_FD_DOOR_FIRST;
    for (size_t i = 0; i < ARRAY_SIZE(doors->work); i++)
        if (doors->work[i] >= 0)
            fds[count++] = doors->work[i];
    /* Commands inherit these from the guest, but the kernel comes from outside. */
    for (size_t i = ARRAY_SIZE(doors->work); i < CGROUP_COUNT; i++)
        if (doors->guest[i] >= 0)
            fds[count++] = doors->guest[i];

    /* If the zygote has died, the guest starts a cold kernel instead. */
    if (unix_send(zygote_socket, &request, sizeof request, fds, count) < 0)
        return 0;
    close_fd(&done_write);

    int r = fd_wait(done_read, POLLIN, deadline_in(FORK_TIMEOUT_MS));
    return r < 0 ? fail_code(err, r, "wait for the zygote") : 0;
}
