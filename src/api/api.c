/* The control plane's start. */
#include "api/api.h"

#include <stdlib.h>

#include "api/completions.h"
#include "api/lockdown.h"
#include "api/node.h"
#include "api/router.h"
#include "base/fd.h"
#include "base/log.h"
#include "ledger/ledger.h"
#include "model/model.h"
#include "sandbox/isolation.h"
#include "sandbox/lifecycle.h"
#include "store/setting.h"
#include "supervisor_client/client.h"
#include "task/task.h"
#include "vault/vault.h"
#include "workspace/workspace.h"

#define DAY_MS ((int64_t)24 * 60 * 60 * 1000)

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
    {OPTION_NUMBER, offsetof(struct api_settings, workspaces_mb), "team-workspaces-mb",
     .placeholder = "MB", .fallback = "1048576", .min = 0, .max = INT32_MAX,
     .help = "The most that a team's workspaces and checkpoints may add up to; 0 for no limit"},
    {OPTION_GROUP, offsetof(struct api_settings, pausing), .group = pause_options},
    {OPTION_GROUP, offsetof(struct api_settings, master), .group = master_options},
    {OPTION_GROUP, offsetof(struct api_settings, builder), .group = builder_options},
    {OPTION_GROUP, offsetof(struct api_settings, cluster), .group = cluster_options},
    {OPTION_GROUP, offsetof(struct api_settings, objects), .group = objects_options},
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
    _auto_wipe_seed_ struct seed root = {0}, seed = {0}, volume_seed = {0}, cluster_key = {0};
    static char metrics_token[SEED_TEXT_SIZE];
    struct api_call call = {.instance = instance, .metrics_token = metrics_token, .domain = domain};
    struct objects *objects = NULL;
    struct bucket *bucket = NULL;

    if (seed_load(instance->data, &root, err) < 0 ||
        master_keys_load(&settings->master, instance->data, &master, err) < 0 ||
        (instance->has_object_store && bucket_open(&settings->objects.bucket, &bucket, err) < 0))
        return err->code;
    seed_derive(&root, "sandboxes", &seed);
    seed_derive(&root, "volumes", &volume_seed);
    seed_derive(&root, "cluster", &cluster_key);
    seed_derive_text(&root, SEED_FOR_METRICS, SLICE(""), metrics_token);
    seed_wipe(&root);

    int models_fd = sandbox_models_listen(instance, err);
    if (models_fd < 0 || gateway_lock_down(instance, folder, err) < 0 ||
        store_open_at(folder, instance->database, &call.store, err) < 0 ||
        node_open(&call, &settings->cluster, folder, &cluster_key, err) < 0 ||
        vault_open(call.store, &master, &call.vault, err) < 0 || publish_address(&call, err) < 0 ||
        cluster_join(call.cluster, err) < 0 ||
        objects_start(&(struct objects){instance, call.store, call.vault, bucket,
                                        1000 * settings->objects.sync_s},
                      &objects, err) < 0 ||
        workspaces_start(instance, call.store, call.vault, objects, settings->workspaces_mb,
                         &call.workspaces, err) < 0)
        return err->code;
    call.templates_travel = objects != NULL;

    /* The last server may have died between a deletion and its purge. */
    if (store_purge(call.store, err) < 0)
        log_warning("purge the store: %s", err->message);

    if (ledger_open(call.store, node_self(), &call.ledger, err) < 0)
        return err->code;

    const struct sandboxes_setup setup = {
        .instance = instance,
        .store = call.store,
        .cluster = call.cluster,
        .objects = objects,
        .ledger = call.ledger,
        .vault = call.vault,
        .workspaces = call.workspaces,
        .seed = &seed,
        .retention_ms = settings->retention_days * DAY_MS,
        .retention_count = settings->retention_count,
        .pausing = settings->pausing,
    };
    if (sandboxes_start(&setup, &call.sandboxes, err) < 0)
        return err->code;
    call.network = sandboxes_network(call.sandboxes);
    call.models = models_start(call.vault, call.ledger);

    static struct tasks tasks;
    tasks = (struct tasks){{call.store, call.vault}, call.sandboxes, call.models, call.ledger};
    call.tasks = &tasks;
    if (tasks_recover(&tasks, err) < 0)
        return err->code;

    const struct builder_setup building = {instance,          call.store,  call.sandboxes,
                                           settings->builder, node_self(), objects};
    if (builder_start(&building, &call.builder, err) < 0 ||
        (!settings->cluster.gateway_only && isolation_prepare(instance, call.store, err) < 0))
        return err->code;

    *ret_api = xcalloc(1, sizeof **ret_api);
    call.volume_seed = &(*ret_api)->volume_seed;
    **ret_api = (struct api){call, volume_seed};
    return node_follow(&(*ret_api)->blank, err)
               ?: sandbox_models_start(&(*ret_api)->blank, models_fd, err);
}

const struct api_call *api_services(const struct api *api)
{
    return &api->blank;
}
