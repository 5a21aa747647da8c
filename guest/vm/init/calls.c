/* The streams that the monitor opens. */
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/thread.h"
#include "base/unix.h"
#include "supervisor/layers/export.h"
#include "supervisor/namespace/graft.h"
#include "supervisor/namespace/rootfs.h"
#include "vm/init/init.h"
#include "vm/share/mount.h"

/* A call that takes time, and so has a thread. */
struct errand {
    struct machine *machine;
    struct vm_call call;
    int fd;
};

static int dial_share(void *context)
{
    const struct errand *errand = context;
    return mux_connect(errand->machine->mux, link_pack_call(&errand->call));
}

static int mount_workspace(const struct errand *errand, int *ret_mount_fd, struct error *err)
{
    struct errand *share = xcalloc(1, sizeof *share); /* lasts as long as the mount: for good */

    *share = *errand;
    share->call.kind = VM_CALL_SHARE;
    return share_mount((struct share_dialer){dial_share, share}, share->call.read_only,
                       ret_mount_fd, err);
}

static int export_changes(const struct machine *machine, int fd, struct error *err)
{
    _auto_close_ int upper = openat(machine->disk, ROOTFS_UPPER, O_PATH | O_CLOEXEC);
    _auto_close_ int merged = open(STAGE "/root", O_PATH | O_CLOEXEC);

    fd_set_nonblocking(fd, false);
    return layer_export(&(struct export_source){upper, merged}, fd, err);
}

static int graft(const struct errand *errand, struct error *err)
{
    const struct machine *machine = errand->machine;
    const struct graft_site site = {machine->guest_pid, machine->guest_pidfd, 0, errand->call.path};
    _auto_close_ int mount_fd = -1;

    if (errand->call.kind == VM_CALL_MOUNT && mount_workspace(errand, &mount_fd, err) < 0)
        return err->code;
    /* So that this thread alone enters the sandbox's mounts. */
    if (unshare(CLONE_FS) < 0)
        return fail_errno(err, "part from the other threads");
    return mount_fd < 0 ? graft_read_only(&site, err) : graft_mount(&site, mount_fd, err);
}

static void *run_errand(void *argument)
{
    _auto_free_ struct errand *errand = argument;
    _auto_close_ int fd = errand->fd;
    bool exports = errand->call.kind == VM_CALL_EXPORT;
    struct error answer = {0};

    answer.code = exports ? 0 : graft(errand, &answer);
    if (fd_write_all(fd, BYTES_OF(answer), NO_DEADLINE) == 0 && exports) {
        answer.code = export_changes(errand->machine, fd, &answer);
        errand->machine->export_outcome = answer;
    }
    return NULL;
}

static int start_errand(struct machine *machine, const struct vm_call *call)
{
    int pair[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair) < 0)
        return -errno;
    struct errand *errand = xcalloc(1, sizeof *errand);
    *errand = (struct errand){machine, *call, pair[1]};
    if (thread_start(run_errand, errand, NULL) < 0) {
        close_fd(&pair[1]);
        free(errand);
    }
    return pair[0];
}

static int open_port(const union vm_address *address, struct buffer *greeting)
{
    struct error answer = {0};

    int fd = link_dial(address);
    if (fd < 0)
        fail_code(&answer, fd, "connect");
    buffer_append(greeting, BYTES_OF(answer));
    return fd;
}

int calls_open(void *context, struct slice request, struct buffer *greeting)
{
    struct machine *machine = context;
    struct vm_call call;

    if (!link_unpack_call(request, &call))
        return -EINVAL;
    switch (call.kind) {
    case VM_CALL_GUEST:
        return unix_connect(GUEST_SOCKET, SOCK_STREAM | SOCK_NONBLOCK);
    case VM_CALL_PORT:
        return open_port(&call.address, greeting);
    case VM_CALL_READ_ONLY:
    case VM_CALL_MOUNT:
    case VM_CALL_EXPORT:
        return start_errand(machine, &call);
    case VM_CALL_EXPORT_OUTCOME:
        buffer_append(greeting, BYTES_OF(machine->export_outcome));
        return -ENODATA;
    default:
        return -EINVAL;
    }
}
