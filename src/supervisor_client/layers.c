#include "supervisor_client/layers.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "base/fd.h"
#include "supervisor_client/call.h"

static int ask_about_layer(const struct instance *instance, struct call call, const char *id,
                           const char *holder, struct layer *ret_layer, struct error *err)
{
    struct layer_order *order = &call.request.layer;
    struct supervisor_reply reply;

    if (!slice_copy(slice_of(id), order->id, sizeof order->id) ||
        !slice_copy(slice_of(holder), order->holder, sizeof order->holder))
        return fail(err, -EINVAL, "the id of the layer or of its holder is malformed");
    call.patience_ms = COPY_TIMEOUT_MS;
    call.ret_reply = &reply;

    int r = supervisor_call(instance, call, err);
    if (r == 0)
        *ret_layer = reply.layer;
    return r;
}

static int ask_about_template(const struct instance *instance, struct call call, const char *name,
                              struct error *err)
{
    if (!slice_copy(slice_of(name), call.request.spec.template_name, TEMPLATE_NAME_SIZE))
        return fail(err, -EINVAL, "the name of the template is too long");
    return supervisor_call(instance, call, err);
}

static int ask_to_store(const struct instance *instance, struct call call, const char *id,
                        const struct layer_claim *claim, struct layer *ret_layer, struct error *err)
{
    call.request.layer.quota_mb = (uint32_t)claim->quota_mb;
    call.request.layer.busy_since_ms = claim->busy_since_ms;
    return ask_about_layer(instance, call, id, claim->holder, ret_layer, err);
}

int supervisor_layer_unpack(const struct instance *instance, int fd,
                            const struct layer_claim *claim, const char *expected_id,
                            struct layer *ret_layer, struct error *err)
{
    struct call call = {REQUEST_LAYER_UNPACK, .input = &fd};
    return ask_to_store(instance, call, expected_id, claim, ret_layer, err);
}

int supervisor_layer_capture(const struct instance *instance, const char *sandbox_id,
                             const struct layer_claim *claim, struct layer *ret_layer,
                             struct error *err)
{
    struct call call = {REQUEST_LAYER_CAPTURE, sandbox_id};
    return ask_to_store(instance, call, NULL, claim, ret_layer, err);
}

int supervisor_layer_find(const struct instance *instance, const char *id, const char *holder,
                          struct layer *ret_layer, struct error *err)
{
    return ask_about_layer(instance, (struct call){REQUEST_LAYER_FIND}, id, holder, ret_layer, err);
}

int supervisor_layers_collect(const struct instance *instance, int64_t idle_ms,
                              uint64_t *ret_freed_bytes, struct error *err)
{
    struct call call = {REQUEST_LAYERS_COLLECT, .request.timeout_ms = idle_ms};
    struct layer freed;

    int r = ask_about_layer(instance, call, NULL, NULL, &freed, err);
    if (r == 0)
        *ret_freed_bytes = freed.bytes;
    return r;
}

int supervisor_template_define(const struct instance *instance, const char *name,
                               const struct template_definition *definition, struct error *err)
{
    struct slice bytes = {(const char *)definition, sizeof *definition};
    _auto_close_ int fd = memfd_create("definition", MFD_CLOEXEC);
    struct call call = {REQUEST_TEMPLATE_DEFINE, .input = &fd, .patience_ms = COPY_TIMEOUT_MS};

    if (fd < 0 || fd_write_all(fd, bytes, NO_DEADLINE) < 0)
        return fail_errno(err, "write the definition of the template");
    return ask_about_template(instance, call, name, err);
}

int supervisor_template_remove(const struct instance *instance, const char *name, struct error *err)
{
    return ask_about_template(instance, (struct call){REQUEST_TEMPLATE_REMOVE}, name, err);
}

int supervisor_template_trust(const struct instance *instance, const char *name,
                              const char *modules, struct error *err)
{
    struct call call = {REQUEST_TEMPLATE_TRUST, .request.layer.trusted = !!modules,
                        .path = modules};
    return ask_about_template(instance, call, name, err);
}

int supervisor_template_pin(const struct instance *instance, const char *default_name,
                            char ret_pin[static TEMPLATE_PIN_SIZE], struct error *err)
{
    struct supervisor_reply reply;
    struct call call = {REQUEST_TEMPLATE_PIN, .ret_reply = &reply};

    int r = ask_about_template(instance, call, default_name, err);
    if (r == 0)
        memcpy(ret_pin, reply.pin, TEMPLATE_PIN_SIZE);
    return r;
}
