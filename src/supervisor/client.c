#include "supervisor/client.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/unix.h"

#define CALL_TIMEOUT_MS 30000
#define CREATE_TIMEOUT_MS 55000 /* under the 60 s that the SDKs wait */
#define STOP_TIMEOUT_MS 600000
#define COPY_TIMEOUT_MS 3600000

struct call {
    enum request_kind kind;
    const char *id;
    struct supervisor_request request;
    const char *path, *workspace, *target;
    const uint8_t *key;
    int64_t patience_ms; /* 0 for the default */
    struct sandbox_status *ret_status;
    int *ret_fds;
    size_t fd_count;
};

static int exchange(const struct instance *instance, struct call *call,
                    struct supervisor_reply *ret_reply)
{
    _auto_free_ char *path = xasprintf("%s/supervisor.sock", instance->run);
    _auto_close_ int fd = unix_connect(path, SOCK_SEQPACKET);
    if (fd < 0)
        return -ECONNREFUSED;

    int r = unix_send(fd, &call->request, sizeof call->request, NULL, 0);
    if (r >= 0)
        r = fd_wait(fd, POLLIN, deadline_in(call->patience_ms ?: CALL_TIMEOUT_MS));
    if (r < 0)
        return r;

    ssize_t size = unix_receive(fd, ret_reply, sizeof *ret_reply, call->ret_fds, call->fd_count);
    return size == sizeof *ret_reply ? 0 : -ECONNRESET;
}

static int perform(const struct instance *instance, struct call call, struct error *err)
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
    if (r < 0)
        return fail_code(err, r, "ask the supervisor");
    if (reply.error.code < 0) {
        *err = reply.error;
        return err->code;
    }
    if (call.ret_status)
        *call.ret_status = reply.status;
    return 0;
}

int supervisor_create(const struct instance *instance, const struct sandbox_spec *spec,
                      int64_t timeout_ms, char ret_id[static SANDBOX_ID_SIZE], struct error *err)
{
    struct sandbox_status status;
    struct call call = {
        REQUEST_CREATE,
        .request = {.spec = *spec, .timeout_ms = timeout_ms},
        .patience_ms = CREATE_TIMEOUT_MS,
        .ret_status = &status,
    };

    int r = perform(instance, call, err);
    if (r == 0)
        memcpy(ret_id, status.id, SANDBOX_ID_SIZE);
    return r;
}

int supervisor_set_timeout(const struct instance *instance, const char *id, int64_t timeout_ms,
                           struct error *err)
{
    return perform(instance, (struct call){REQUEST_SET_TIMEOUT, id, {.timeout_ms = timeout_ms}},
                   err);
}

int supervisor_freeze(const struct instance *instance, const char *id, struct error *err)
{
    return perform(instance, (struct call){REQUEST_FREEZE, id}, err);
}

int supervisor_thaw(const struct instance *instance, const char *id, int64_t timeout_ms,
                    struct error *err)
{
    return perform(instance, (struct call){REQUEST_THAW, id, {.timeout_ms = timeout_ms}}, err);
}

int supervisor_freeze_at_deadline(const struct instance *instance, const char *id,
                                  struct error *err)
{
    return perform(instance, (struct call){REQUEST_FREEZE_AT_DEADLINE, id}, err);
}

int supervisor_kill(const struct instance *instance, const char *id, struct error *err)
{
    return perform(instance, (struct call){REQUEST_KILL, id}, err);
}

int supervisor_status(const struct instance *instance, const char *id,
                      struct sandbox_status *ret_status, struct error *err)
{
    return perform(instance, (struct call){REQUEST_STATUS, id, .ret_status = ret_status}, err);
}

int supervisor_next(const struct instance *instance, const char *after,
                    struct sandbox_status *ret_status, struct error *err)
{
    return perform(instance, (struct call){REQUEST_NEXT, after, .ret_status = ret_status}, err);
}

int supervisor_await_end(const struct instance *instance, int64_t timeout_ms,
                         struct sandbox_status *ret_status, struct error *err)
{
    struct call call = {REQUEST_AWAIT_END, .patience_ms = timeout_ms, .ret_status = ret_status};
    return perform(instance, call, err);
}

int supervisor_forget(const struct instance *instance, const char *id, struct error *err)
{
    return perform(instance, (struct call){REQUEST_FORGET, id}, err);
}

int supervisor_socket(const struct instance *instance, const char *id, int family, int *ret_fd,
                      struct error *err)
{
    struct call call = {REQUEST_SOCKET, id, {.family = family}, .ret_fds = ret_fd, .fd_count = 1};
    return perform(instance, call, err);
}

int supervisor_network(const struct instance *instance, const char *id,
                       int ret_fds[static NETWORK_FDS_MAX], struct error *err)
{
    struct call call = {REQUEST_NETWORK, id, .ret_fds = ret_fds, .fd_count = NETWORK_FDS_MAX};
    return perform(instance, call, err);
}

int supervisor_tls_files(const struct instance *instance, int *ret_cert_fd, int *ret_key_fd,
                         struct error *err)
{
    int fds[2] = {-1, -1};

    int r = perform(instance, (struct call){REQUEST_TLS_FILES, .ret_fds = fds, .fd_count = 2}, err);
    if (r == 0) {
        *ret_cert_fd = fds[0];
        *ret_key_fd = fds[1];
    }
    return r;
}

int supervisor_changes(const struct instance *instance, const char *id, int *ret_fd,
                       struct error *err)
{
    struct call call = {REQUEST_CHANGES, id, .ret_fds = ret_fd, .fd_count = 1};
    return perform(instance, call, err);
}

int supervisor_read_only(const struct instance *instance, const char *id, const char *path,
                         struct error *err)
{
    return perform(instance, (struct call){REQUEST_READ_ONLY, id, .path = path}, err);
}

int supervisor_workspace_create(const struct instance *instance, const char *workspace,
                                const uint8_t key[static DISK_KEY_SIZE], uint32_t size_mb,
                                struct error *err)
{
    struct call call = {REQUEST_WORKSPACE_CREATE, .request.workspace.size_mb = size_mb,
                        .workspace = workspace, .key = key};
    return perform(instance, call, err);
}

int supervisor_workspace_mount(const struct instance *instance, const char *id,
                               const char *workspace, const uint8_t key[static DISK_KEY_SIZE],
                               const char *path, bool read_only, struct error *err)
{
    struct call call = {
        REQUEST_WORKSPACE_MOUNT, id,        .request.workspace.read_only = read_only, .path = path,
        .workspace = workspace,  .key = key};
    return perform(instance, call, err);
}

int supervisor_workspace_grow(const struct instance *instance, const char *workspace,
                              uint32_t size_mb, struct error *err)
{
    struct call call = {REQUEST_WORKSPACE_GROW, .request.workspace.size_mb = size_mb,
                        .workspace = workspace, .patience_ms = COPY_TIMEOUT_MS};
    return perform(instance, call, err);
}

int supervisor_workspace_copy(const struct instance *instance, const char *workspace,
                              const char *target, struct error *err)
{
    struct call call = {REQUEST_WORKSPACE_COPY, .workspace = workspace, .target = target,
                        .patience_ms = COPY_TIMEOUT_MS};
    return perform(instance, call, err);
}

int supervisor_workspace_delete(const struct instance *instance, const char *workspace,
                                struct error *err)
{
    return perform(instance, (struct call){REQUEST_WORKSPACE_DELETE, .workspace = workspace}, err);
}

int supervisor_stop(const struct instance *instance, struct error *err)
{
    return perform(instance, (struct call){REQUEST_STOP, .patience_ms = STOP_TIMEOUT_MS}, err);
}
