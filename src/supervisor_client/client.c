#include "supervisor_client/client.h"

#include <string.h>

#include "supervisor_client/call.h"

#define CREATE_TIMEOUT_MS 55000 /* under the 60 s that the SDKs wait */
#define STOP_TIMEOUT_MS 600000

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

    int r = supervisor_call(instance, call, err);
    if (r == 0)
        memcpy(ret_id, status.id, SANDBOX_ID_SIZE);
    return r;
}

int supervisor_bake(const struct instance *instance, const struct sandbox_spec *spec,
                    struct error *err)
{
    return supervisor_call(instance, (struct call){REQUEST_BAKE, .request.spec = *spec}, err);
}

int supervisor_expect_vms(const struct instance *instance, struct error *err)
{
    return supervisor_call(instance, (struct call){REQUEST_EXPECT_VMS}, err);
}

int supervisor_set_timeout(const struct instance *instance, const char *id, int64_t timeout_ms,
                           struct error *err)
{
    return supervisor_call(instance,
                           (struct call){REQUEST_SET_TIMEOUT, id, {.timeout_ms = timeout_ms}}, err);
}

int supervisor_freeze(const struct instance *instance, const char *id, struct error *err)
{
    return supervisor_call(instance, (struct call){REQUEST_FREEZE, id}, err);
}

int supervisor_thaw(const struct instance *instance, const char *id, int64_t timeout_ms,
                    struct error *err)
{
    return supervisor_call(instance, (struct call){REQUEST_THAW, id, {.timeout_ms = timeout_ms}},
                           err);
}

int supervisor_freeze_at_deadline(const struct instance *instance, const char *id, bool freezes,
                                  struct error *err)
{
    return supervisor_call(
        instance, (struct call){REQUEST_FREEZE_AT_DEADLINE, id, {.enabled = freezes}}, err);
}

int supervisor_kill(const struct instance *instance, const char *id, struct error *err)
{
    return supervisor_call(instance, (struct call){REQUEST_KILL, id}, err);
}

int supervisor_status(const struct instance *instance, const char *id,
                      struct sandbox_status *ret_status, struct error *err)
{
    return supervisor_call(instance, (struct call){REQUEST_STATUS, id, .ret_status = ret_status},
                           err);
}

int supervisor_next(const struct instance *instance, const char *after,
                    struct sandbox_status *ret_status, struct error *err)
{
    return supervisor_call(instance, (struct call){REQUEST_NEXT, after, .ret_status = ret_status},
                           err);
}

int supervisor_await_end(const struct instance *instance, int64_t timeout_ms,
                         struct sandbox_status *ret_status, struct error *err)
{
    struct call call = {REQUEST_AWAIT_END, .patience_ms = timeout_ms, .ret_status = ret_status};
    return supervisor_call(instance, call, err);
}

int supervisor_forget(const struct instance *instance, const char *id, struct error *err)
{
    return supervisor_call(instance, (struct call){REQUEST_FORGET, id}, err);
}

int supervisor_socket(const struct instance *instance, const char *id, int family, int *ret_fd,
                      struct error *err)
{
    struct call call = {REQUEST_SOCKET, id, {.family = family}, .ret_fds = ret_fd, .fd_count = 1};
    return supervisor_call(instance, call, err);
}

int supervisor_network(const struct instance *instance, const char *id,
                       int ret_fds[static NETWORK_FDS_MAX], struct error *err)
{
    struct call call = {REQUEST_NETWORK, id, .ret_fds = ret_fds, .fd_count = NETWORK_FDS_MAX};
    return supervisor_call(instance, call, err);
}

int supervisor_tls_files(const struct instance *instance, int *ret_cert_fd, int *ret_key_fd,
                         struct error *err)
{
    int fds[2] = {-1, -1};

    int r = supervisor_call(instance,
                            (struct call){REQUEST_TLS_FILES, .ret_fds = fds, .fd_count = 2}, err);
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
    return supervisor_call(instance, call, err);
}

int supervisor_read_only(const struct instance *instance, const char *id, const char *path,
                         struct error *err)
{
    return supervisor_call(instance, (struct call){REQUEST_READ_ONLY, id, .path = path}, err);
}

int supervisor_workspace_create(const struct instance *instance, const char *workspace,
                                const uint8_t key[static DISK_KEY_SIZE], uint32_t size_mb,
                                struct error *err)
{
    struct call call = {REQUEST_WORKSPACE_CREATE, .request.workspace.size_mb = size_mb,
                        .workspace = workspace, .key = key};
    return supervisor_call(instance, call, err);
}

int supervisor_workspace_mount(const struct instance *instance, const char *id,
                               const char *workspace, const uint8_t key[static DISK_KEY_SIZE],
                               const char *path, bool read_only, struct error *err)
{
    struct call call = {
        REQUEST_WORKSPACE_MOUNT, id,        .request.workspace.read_only = read_only, .path = path,
        .workspace = workspace,  .key = key};
    return supervisor_call(instance, call, err);
}

int supervisor_workspace_grow(const struct instance *instance, const char *workspace,
                              uint32_t size_mb, struct error *err)
{
    struct call call = {REQUEST_WORKSPACE_GROW, .request.workspace.size_mb = size_mb,
                        .workspace = workspace, .patience_ms = COPY_TIMEOUT_MS};
    return supervisor_call(instance, call, err);
}

int supervisor_workspace_copy(const struct instance *instance, const char *workspace,
                              const char *target, struct error *err)
{
    struct call call = {REQUEST_WORKSPACE_COPY, .workspace = workspace, .target = target,
                        .patience_ms = COPY_TIMEOUT_MS};
    return supervisor_call(instance, call, err);
}

int supervisor_workspace_delete(const struct instance *instance, const char *workspace,
                                struct error *err)
{
    return supervisor_call(instance,
                           (struct call){REQUEST_WORKSPACE_DELETE, .workspace = workspace}, err);
}

int supervisor_stop(const struct instance *instance, bool force, struct error *err)
{
    return supervisor_call(
        instance,
        (struct call){REQUEST_STOP, .request.enabled = force, .patience_ms = STOP_TIMEOUT_MS}, err);
}
