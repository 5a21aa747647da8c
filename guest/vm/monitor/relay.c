/* What passes between the shell and the VM. Nothing that the VM says is believed. */
#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/thread.h"
#include "vm/monitor/monitor.h"
#include "vm/share/serve.h"

#define CALL_PATIENCE_MS 1000
#define SHARES_MAX 64
#define RESOLVER_PORT 53
#define RESOLVER_ADDRESS 0x7f000035 /* 127.0.0.53 */

struct share {
    int stream, folder;
};

static atomic_int share_count;

static void *serve_share(void *argument)
{
    _auto_free_ struct share *share = argument;

    share_serve(share->folder, share->stream);
    close_fd(&share->folder);
    close_fd(&share->stream);
    share_count--;
    return NULL;
}

/* Only the root of a mount will do: the folders that lead there are on the shell's own disk. */
static int open_workspace(const char *path)
{
    struct open_how how = {.flags = O_RDONLY | O_DIRECTORY | O_CLOEXEC,
                           .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_SYMLINKS};
    _auto_close_ int top = open(SHELL_SHARE, O_PATH | O_CLOEXEC);
    _auto_close_ int folder = (int)syscall(SYS_openat2, top, path, &how, sizeof how);
    struct statx place;

    if (folder < 0 || statx(folder, "", AT_EMPTY_PATH, 0, &place) < 0 ||
        !(place.stx_attributes & STATX_ATTR_MOUNT_ROOT))
        return -ENOENT;
    return take_fd(&folder);
}

static int open_share(const char *path)
{
    _auto_close_ int folder = share_count < SHARES_MAX ? open_workspace(path) : -EMFILE;
    int pair[2];

    if (folder < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return -ENOENT;
    struct share *share = xcalloc(1, sizeof *share);
    *share = (struct share){pair[1], folder};
    share_count++;
    if (thread_start(serve_share, share, NULL) == 0) {
        take_fd(&folder);
    } else {
        close_fd(&pair[1]);
        free(share);
        share_count--;
    }
    fd_set_nonblocking(pair[0], true);
    return pair[0];
}

static int dial_resolver(void)
{
    const union vm_address resolver = {
        .v4 = {AF_INET, htons(RESOLVER_PORT), {htonl(RESOLVER_ADDRESS)}}};

    _auto_close_ int fd = socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    return fd < 0 || connect(fd, &resolver.any, sizeof resolver) < 0 ? -errno : take_fd(&fd);
}

/* Whatever is dialled in the shell's network arrives at egress, as from any other sandbox. */
int relay_open(void *monitor, struct slice request, struct buffer *greeting)
{
    struct vm_call call;

    (void)monitor, (void)greeting;
    if (!link_unpack_call(request, &call))
        return -EINVAL;
    switch (call.kind) {
    case VM_CALL_TCP:
        return link_dial(&call.address);
    case VM_CALL_DNS:
        return dial_resolver();
    case VM_CALL_SHARE:
        return open_share(call.path);
    default:
        return -EINVAL;
    }
}

void relay_save_report(const struct monitor *monitor)
{
    /* If the disk is full, the supervisor goes on with the figures that it has. */
    (void)!pwrite(monitor->report_fd, &monitor->report, sizeof monitor->report, 0);
}

static void note_pong(struct monitor *monitor, const struct note *pong)
{
    int64_t now = clock_unix_ms();

    monitor->ahead_ms = MAX(pong->unix_ms, now) - now;
    if (memcmp(&monitor->report.usage, &pong->usage, sizeof pong->usage) != 0) {
        monitor->report.usage = pong->usage;
        relay_save_report(monitor);
    }
}

bool relay_note(void *context, struct slice bytes)
{
    struct monitor *monitor = context;
    struct note note;

    if (!link_take_note(&bytes, &note) || note.kind < NOTE_BOOTED || note.kind > NOTE_FINISHED)
        return false;
    monitor->heard |= 1U << note.kind;

    if (note.kind == NOTE_PONG)
        note_pong(monitor, &note);
    if (note.kind == NOTE_LOG && bytes.len <= LOG_LINE_MAX)
        fd_write_all(GUEST_FD_LOG, bytes, 0);
    return note.kind != NOTE_CHANGES || buffer_append(&monitor->changes, bytes);
}

static int accept_from(int listener)
{
    int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

    if (fd < 0 && errno == EMFILE)
        clock_sleep_ms(10); /* the connection stays ready, and must not make us spin */
    return fd;
}

void relay_accept_guest(struct monitor *monitor)
{
    int fd = accept_from(GUEST_FD_LISTENER);

    if (fd >= 0)
        mux_open(monitor->mux, fd, link_pack_call(&(struct vm_call){VM_CALL_GUEST}));
}

/* A caller sends its call in one piece. */
static int accept_call(struct vm_call *ret_call, int64_t deadline)
{
    _auto_close_ int fd = accept_from(MONITOR_FD_CALLS);

    if (fd < 0 || fd_wait(fd, POLLIN, deadline) < 0 ||
        read(fd, ret_call, sizeof *ret_call) != sizeof *ret_call)
        return -1;
    return take_fd(&fd);
}

int relay_await_first_call(void)
{
    return accept_call(&(struct vm_call){0}, NO_DEADLINE);
}

int relay_accept_call(struct monitor *monitor, struct error *err)
{
    struct vm_call call;
    _auto_close_ int fd = accept_call(&call, deadline_in(CALL_PATIENCE_MS));

    if (fd >= 0 && (call.kind == VM_CALL_SAVE || call.kind == VM_CALL_SAVE_DISK))
        return monitor_save(monitor, fd, call.kind == VM_CALL_SAVE, err);
    if (fd >= 0)
        mux_open(monitor->mux, take_fd(&fd), link_pack_call(&call));
    return 0;
}
