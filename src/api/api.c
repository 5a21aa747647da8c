/* The control plane's start, and its replies. */
#include "api/api.h"

#include <errno.h>
#include <stdlib.h>

#include "api/router.h"
#include "base/fd.h"
#include "base/log.h"
#include "sandbox/lifecycle.h"
#include "store/setting.h"
#include "supervisor/client.h"
#include "vault/vault.h"
#include "workspace/workspace.h"

#define DAY_MS ((int64_t)24 * 60 * 60 * 1000)
#define REPLY_MAX (64 * MIB)

struct api {
    struct api_call blank; /* what every call starts as */
    struct seed volume_seed;
};

const struct option_spec api_options[] = {
    {OPTION_NUMBER, offsetof(struct api_settings, retention_days), "retention-days",
     .placeholder = "N", .fallback = "7", .min = 0, .max = 36500,
     .help = "Keep the record, log and metrics of an ended sandbox this long"},
    {OPTION_NUMBER, offsetof(struct api_settings, retention_count), "retention-count",
     .placeholder = "N", .fallback = "10000", .min = 0, .max = 1000000,
     .help = "Keep them for at most this many ended sandboxes"},
    {OPTION_GROUP, offsetof(struct api_settings, master), .group = master_options},
    {0},
};

/* For `areia env`, which does not know the server's options. */
static int publish_address(const struct api_call *call, struct error *err)
{
    _auto_close_ int cert_fd = -1, key_fd = -1;
    bool has_tls = supervisor_tls_files(call->instance, &cert_fd, &key_fd, err) == 0;

    int r = setting_write(call->store, SETTING_SCHEME, has_tls ? "https" : "http", err);
    return r < 0 ? r : setting_write(call->store, SETTING_DOMAIN, call->domain, err);
}

int api_start(const struct instance *instance, const struct api_settings *settings,
              const char *domain, struct api **ret_api, struct error *err)
{
    _auto_free_ char *folder = xasprintf("%s/store", instance->run);
    _auto_wipe_master_ struct master_keys master = {0};
    _auto_wipe_seed_ struct seed root = {0}, seed = {0}, volume_seed = {0};
    struct api_call call = {.instance = instance, .domain = domain};

    if (seed_load(instance->data, &root, err) < 0 ||
        master_keys_load(&settings->master, instance->data, &master, err) < 0)
        return err->code;
    seed_derive(&root, "sandboxes", &seed);
    seed_derive(&root, "volumes", &volume_seed);
    seed_wipe(&root);

    if (instance_become_gateway(instance, err) < 0 || store_open(folder, &call.store, err) < 0 ||
        vault_open(call.store, &master, &call.vault, err) < 0 || publish_address(&call, err) < 0 ||
        workspaces_start(instance, call.store, call.vault, &call.workspaces, err) < 0)
        return err->code;

    /* The last server may have died between a deletion and its purge. */
    if (store_purge(call.store, err) < 0)
        log_warning("purge the store: %s", err->message);

    const struct sandboxes_setup setup = {
        .instance = instance,
        .store = call.store,
        .vault = call.vault,
        .workspaces = call.workspaces,
        .seed = &seed,
        .retention_ms = settings->retention_days * DAY_MS,
        .retention_count = settings->retention_count,
    };
    if (sandboxes_start(&setup, &call.sandboxes, err) < 0)
        return err->code;
    call.network = sandboxes_network(call.sandboxes);

    *ret_api = xcalloc(1, sizeof **ret_api);
    call.volume_seed = &(*ret_api)->volume_seed;
    **ret_api = (struct api){call, volume_seed};
    return 0;
}

const struct api_call *api_services(const struct api *api)
{
    return &api->blank;
}

int api_status_of(int code)
{
    switch (-code) {
    case EINVAL:
        return 400;
    case EACCES:
        return 401;
    case EPERM:
        return 403;
    case ENOENT:
    case ESRCH:
        return 404;
    case EBADRQC:
        return 405;
    case EEXIST:
    case ETXTBSY:
        return 409;
    case EFBIG:
        return 413;
    case EDQUOT:
        return 429;
    case ENOSYS:
        return 501;
    case ENOSPC:
        return 507;
    case EBUSY:
    case EAGAIN:
    case ETIMEDOUT:
    case ECONNREFUSED:
    case ECONNRESET:
        return 503;
    default:
        return 500;
    }
}

static void set_body(struct api_reply *reply, const json_t *body)
{
    buffer_append(&reply->headers, SLICE("Content-Type: application/json\r\n"));
    json_append(&reply->body, body);
}

static void set_error(struct api_reply *reply, const struct error *err)
{
    reply->status = api_status_of(err->code);
    if (reply->status == 429 || reply->status == 503)
        buffer_append(&reply->headers, SLICE("Retry-After: 1\r\n"));
    if (reply->status == 500)
        log_error("%s", err->message);

    _auto_json_ json_t *body = json_pack("{s:i, s:o}", "code", reply->status, "message",
                                         json_from_bytes(slice_of(err->message)));
    set_body(reply, body);
}

void api_serve(struct api *api, const struct api_request *request, struct api_reply *reply)
{
    _auto_call_ struct api_call call = api->blank;
    struct error err;

    *reply = (struct api_reply){.headers = BUFFER(4 * KIB), .body = BUFFER(REPLY_MAX)};
    reply->status = router_dispatch(request, &call, &err);
    if (reply->status < 0) {
        err.code = reply->status;
        set_error(reply, &err);
        return;
    }
    if (*call.next_token)
        buffer_printf(&reply->headers, "X-Next-Token: %s\r\n", call.next_token);
    if (call.reply)
        set_body(reply, call.reply);
}

void api_reply_free(struct api_reply *reply)
{
    buffer_free(&reply->headers);
    buffer_free(&reply->body);
}
