#include "api/node.h"

#include <assert.h>
#include <string.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/thread.h"
#include "builder/builder.h"
#include "ledger/ledger.h"
#include "sandbox/lost.h"
#include "sandbox/network.h"
#include "supervisor_client/node.h"
#include "task/task.h"

#define FOLLOW_MS 1000

static_assert(sizeof(struct seed) == CLUSTER_KEY_SIZE, "the cluster's key is a derived seed");

static void list_built_in(const struct instance *instance, char *list, size_t size)
{
    _auto_free_ char *path = xasprintf("%s/templates", instance->run);
    _auto_buffer_ struct buffer names = BUFFER(size - 1);
    _auto_closedir_ DIR *folder = opendir(path);

    for (const char *name; (name = directory_next(folder));)
        if (slice_ends_with(slice_of(name), ".json"))
            buffer_printf(&names, ",%.*s,", (int)(strlen(name) - strlen(".json")), name);
    slice_copy(buffer_slice(&names), list, size);
}

static int measure(const void *instance, struct node_offer *offer, struct error *err)
{
    struct host_room room;

    if (supervisor_room(instance, &room, err) < 0)
        return err->code;
    *offer = (struct node_offer){room.sandboxes, room.more, room.free_mb, room.isolations};
    list_built_in(instance, offer->templates, sizeof offer->templates);
    return 0;
}

static int fence(const void *instance, int64_t deadline, struct error *err)
{
    return supervisor_set_fence(instance, deadline, err);
}

/* Sandboxes first: the ledger leaves alone the reservations of those that have not ended. */
static int clear_up_after(void *store, const char *node_id, struct error *err)
{
    if (sandboxes_report_lost(store, node_id, err) < 0 || ledger_recover(store, node_id, err) < 0 ||
        builds_report_lost(store, node_id, err) < 0)
        return err->code;
    return tasks_orphan(store, node_id, err);
}

int node_open(struct api_call *call, const struct cluster_settings *settings, const char *folder,
              const struct seed *key, struct error *err)
{
    const struct cluster_setup setup = {
        .settings = *settings,
        .store = call->store,
        .folder = folder,
        .url = call->instance->database,
        .key = key->bytes,
        .measure = measure,
        .fence = fence,
        .context = call->instance,
    };

    if (cluster_open(&setup, &call->cluster, err) < 0)
        return err->code;
    cluster_watch(call->cluster, &(struct cluster_watcher){clear_up_after, .context = call->store});
    return 0;
}

/* The node that changes a secret tells the others, but may not reach them. */
static int follow_secrets(const struct api_call *services, json_t *seen, struct error *err)
{
    _auto_rows_ struct store_rows rows = {0};

    int r = store_query(services->store,
                        "SELECT id, secret_changes FROM teams WHERE secret_changes > 0", NULL,
                        &rows, err);
    for (size_t i = 0; i < rows.count; i++) {
        const struct store_value *row = store_row(&rows, i);

        if (json_integer_value(json_field(seen, row[0].bytes.ptr)) == row[1].number)
            continue;
        json_object_set_new(seen, row[0].bytes.ptr, json_integer(row[1].number));
        network_refresh_secrets(services->network, row[0].bytes.ptr);
    }
    return r;
}

static void *follow(void *context)
{
    const struct api_call *services = context;
    json_t *seen = json_object();

    for (struct error err;; clock_sleep_ms(FOLLOW_MS))
        if (follow_secrets(services, seen, &err) < 0 ||
            tasks_end_orphans(services->tasks, &err) < 0)
            log_warning("follow the other nodes: %s", err.message);
    return NULL;
}

int node_follow(const struct api_call *services, struct error *err)
{
    int r = services->cluster ? thread_start(follow, (void *)services, NULL) : 0;

    return r < 0 ? fail_code(err, r, "start a thread") : 0;
}
