#include "supervisor_client/call.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/unix.h"

#define CALL_TIMEOUT_MS 30000

static int exchange(const struct instance *instance, struct call *call,
                    struct supervisor_reply *ret_reply)
{
    _auto_free_ char *path = instance_supervisor_socket(instance);
    _auto_close_ int fd = unix_connect(path, SOCK_SEQPACKET);
    if (fd < 0)
        return -ECONNREFUSED;

    int r = unix_send(fd, &call->request, sizeof call->request, call->input, !!call->input);
    if (r < 0)
        return r;

    /* Either the reply is here after all, or the supervisor will find that nobody got it. */
    r = fd_wait(fd, POLLIN, deadline_in(call->patience_ms ?: CALL_TIMEOUT_MS));
    if (r < 0)
        shutdown(fd, SHUT_RD);
    ssize_t size = unix_receive(fd, ret_reply, sizeof *ret_reply, call->ret_fds, call->fd_count);
    return size == sizeof *ret_reply ? 0 : r < 0 ? r : -ECONNRESET;
}

int supervisor_call(const struct instance *instance, struct call call, struct error *err)
{
    struct workspace_order *order = &call.request.workspace;
    struct supervisor_reply reply = {0};

    call.request.kind = call.kind;
    if (!slice_copy(slice_of(call.id), call.request.id, sizeof call.request.id))
        return fail(err, -ESRCH, "no such sandbox");
    if (!slice_copy(slice_of(call.path), call.request.path, sizeof call.request.path))
        return fail(err, -EINVAL, "a path can have at most %d bytes", SANDBOX_PATH_SIZE - 1);
    if (!slice_copy(slice_of(call.workspace), order->id, sizeof order->id) ||
        !slice_copy(slice_of(call.target), order->target_id, sizeof order->target_id))
        return fail(err, -EINVAL, "the id of the workspace is malformed");
    if (call.key)
        memcpy(order->key, call.key, sizeof order->key);

    int r = exchange(instance, &call, &reply);
    explicit_bzero(order->key, sizeof order->key);
    explicit_bzero(&call.request.saved, sizeof call.request.saved);
    if (r < 0)
        return fail_code(err, r, "ask the supervisor");
    if (reply.error.code < 0) {
        *err = reply.error;
        return err->code;
    }
    if (call.ret_reply)
        *call.ret_reply = reply;
    if (call.ret_status)
        *call.ret_status = reply.status;
    return 0;
}
