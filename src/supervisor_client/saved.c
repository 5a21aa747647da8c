#include "supervisor_client/saved.h"

#include <errno.h>
#include <string.h>

#include "base/slice.h"
#include "supervisor_client/call.h"

/* Wipes the keys in `call`. */
static int call_about(const struct instance *instance, const char *saved_id, struct call *call,
                      struct error *err)
{
    struct saved_order *order = &call->request.saved;

    int r = slice_copy(slice_of(saved_id), order->id, sizeof order->id)
                ? supervisor_call(instance, *call, err)
                : fail(err, -EINVAL, "the name of the saved state is malformed");
    explicit_bzero(order, sizeof *order);
    return r;
}

int supervisor_save(const struct instance *instance, const char *id, const char *saved_id,
                    const uint8_t key[static DISK_KEY_SIZE], unsigned flags, uint64_t *ret_bytes,
                    struct error *err)
{
    struct supervisor_reply reply = {0};
    struct call call = {REQUEST_SAVE, id, .request.saved.flags = flags,
                        .patience_ms = COPY_TIMEOUT_MS, .ret_reply = &reply};

    memcpy(call.request.saved.key, key, DISK_KEY_SIZE);
    int r = call_about(instance, saved_id, &call, err);
    if (r == 0 && ret_bytes)
        *ret_bytes = reply.saved.bytes;
    return r;
}

int supervisor_discard(const struct instance *instance, const char *id,
                       struct sandbox_status *ret_status, struct error *err)
{
    struct call call = {REQUEST_DISCARD, id, .patience_ms = COPY_TIMEOUT_MS,
                        .ret_status = ret_status};
    return supervisor_call(instance, call, err);
}

int supervisor_restore(const struct instance *instance, const struct restoration *restoration,
                       char ret_id[static SANDBOX_ID_SIZE], struct error *err)
{
    struct sandbox_status status;
    struct call call = {
        REQUEST_RESTORE,
        restoration->id,
        {.spec = restoration->spec, .timeout_ms = restoration->timeout_ms},
        .patience_ms = COPY_TIMEOUT_MS,
        .ret_status = &status,
    };
    struct saved_order *order = &call.request.saved;

    if (restoration->workspace_count > SANDBOX_WORKSPACES_MAX)
        return fail(err, -EINVAL, "a sandbox has at most %d workspaces", SANDBOX_WORKSPACES_MAX);
    for (size_t i = 0; i < restoration->workspace_count; i++)
        order->workspaces[i] = restoration->workspaces[i];
    memcpy(order->key, restoration->key, DISK_KEY_SIZE);
    order->flags = restoration->disk_only ? SAVE_DISK_ONLY : 0;

    int r = call_about(instance, restoration->saved_id, &call, err);
    if (r == 0)
        memcpy(ret_id, status.id, SANDBOX_ID_SIZE);
    return r;
}

int supervisor_saved_delete(const struct instance *instance, const char *saved_id,
                            struct error *err)
{
    return call_about(instance, saved_id, &(struct call){REQUEST_SAVED_DELETE}, err);
}

int supervisor_saved_next(const struct instance *instance, const char *after,
                          struct saved_status *ret_status, struct error *err)
{
    struct supervisor_reply reply = {0};

    int r =
        call_about(instance, after, &(struct call){REQUEST_SAVED_NEXT, .ret_reply = &reply}, err);
    if (r == 0)
        *ret_status = reply.saved;
    return r;
}
