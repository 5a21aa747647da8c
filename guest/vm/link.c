#include "vm/link.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"

void link_send(struct mux *mux, struct note note, struct slice text)
{
    _auto_wipe_buffer_ struct buffer bytes = BUFFER(MUX_PAYLOAD_MAX);

    note.unix_ms = clock_unix_ms();
    buffer_append(&bytes, BYTES_OF(note));
    buffer_append(&bytes, text);
    mux_note(mux, buffer_slice(&bytes));
}

bool link_take_note(struct slice *bytes, struct note *ret_note)
{
    struct slice taken;

    if (!slice_take(bytes, sizeof *ret_note, &taken))
        return false;
    memcpy(ret_note, taken.ptr, taken.len);
    return true;
}

struct slice link_pack_call(const struct vm_call *call)
{
    size_t length = offsetof(struct vm_call, path) + strnlen(call->path, sizeof call->path - 1);
    return (struct slice){(const char *)call, length};
}

bool link_unpack_call(struct slice request, struct vm_call *ret_call)
{
    if (request.len < offsetof(struct vm_call, path) || request.len >= sizeof *ret_call)
        return false;
    *ret_call = (struct vm_call){0};
    memcpy(ret_call, request.ptr, request.len);
    return true;
}

int link_dial(const union vm_address *address)
{
    const int family = address->any.sa_family, on = 1;

    if (family != AF_INET && family != AF_INET6)
        return -EAFNOSUPPORT;
    _auto_close_ int fd = socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || setsockopt(fd, SOL_TCP, TCP_NODELAY, &on, sizeof on) < 0)
        return -errno;

    /* Every address is local, so a second look usually has the outcome. */
    for (int look = 0; look < 2; look++)
        if (connect(fd, &address->any, sizeof *address) < 0 && errno != EINPROGRESS &&
            errno != EALREADY && errno != EISCONN)
            return -errno;
    return take_fd(&fd);
}

int link_read_plan(struct vm_plan *ret_plan, struct error *err)
{
    _auto_close_ int fd = open(SHELL_PLAN, O_RDONLY | O_CLOEXEC);

    if (fd < 0 || read(fd, ret_plan, sizeof *ret_plan) != sizeof *ret_plan)
        return fail_errno(err, "read " SHELL_PLAN);
    return 0;
}
