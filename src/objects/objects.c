/* The threads that store saved states and templates, and that collect. */
#include "objects/objects.h"

#include <errno.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/thread.h"
#include "cluster/cluster.h"
#include "objects/roots.h"
#include "objects/saved_use.h"
#include "objects/stock.h"
#include "supervisor_client/layers.h"

#define PUBLISH_EVERY_PERIODS 2
#define COLLECT_EVERY_PERIODS 3
/* Ten years. It is the builder that knows which layers are still wanted. */
#define KEEP_ALL_LAYERS_MS ((int64_t)3650 * 24 * 60 * 60 * 1000)

#define SETTING(field) offsetof(struct objects_settings, field)

const struct option_spec objects_options[] = {
    {OPTION_TEXT, SETTING(bucket.url), "object-store", .placeholder = "URL",
     .help = "Keep workspaces, paused sandboxes and templates in https://HOST/BUCKET[/PREFIX]"},
    {OPTION_PATH, SETTING(bucket.credentials), "object-store-credentials", .placeholder = "FILE",
     .help = "Sets AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"},
    {OPTION_TEXT, SETTING(bucket.region), "object-store-region", .placeholder = "NAME",
     .fallback = "us-east-1", .help = "The region that requests are signed for"},
    {OPTION_NUMBER, SETTING(bucket.timeout_s), "object-store-timeout", .placeholder = "SECONDS",
     .fallback = "15", .min = 1, .max = 3600, .help = "How long one request to it may take"},
    {OPTION_NUMBER, SETTING(sync_s), "workspace-sync", .placeholder = "SECONDS", .fallback = "5",
     .min = 1, .max = 86400, .help = "Store a workspace's changes this often"},
    {0},
};

struct service {
    struct objects objects; /* first, so that a pointer to one is a pointer to the other */
    pthread_mutex_t lock;
    pthread_cond_t wanted;
    bool is_wanted;
};

void states_publish_soon(struct objects *objects)
{
    struct service *service = (struct service *)objects;

    if (!service)
        return;
    WITH_LOCK(&service->lock);
    service->is_wanted = true;
    pthread_cond_signal(&service->wanted);
}

static void await_work(struct service *service)
{
    int64_t deadline = deadline_in(PUBLISH_EVERY_PERIODS * service->objects.sync_ms);
    WITH_LOCK(&service->lock);

    while (!service->is_wanted && condition_wait(&service->wanted, &service->lock, deadline))
        continue;
    service->is_wanted = false;
}

static int states_publish_missing(struct objects *objects, struct error *err)
{
    _auto_rows_ struct store_rows ids = {0};

    int r = store_query(objects->store,
                        "SELECT id FROM saved_states v WHERE node = $1 AND ready = 1"
                        " AND purpose IN ($2, $4)"
                        " AND NOT EXISTS (SELECT 1 FROM shelves s"
                        "  WHERE s.kind = $3 AND s.subject = v.id AND s.serial > 0) ORDER BY bytes",
                        STORE_ARGS(STORE_TEXT(node_self()), STORE_INT(SAVED_PAUSE),
                                   STORE_INT(STOCK_STATE), STORE_INT(SAVED_SNAPSHOT)),
                        &ids, err);
    for (size_t i = 0; r != -EAGAIN && i < ids.count; i++) {
        const char *id = store_row(&ids, i)->bytes.ptr;

        r = state_publish(objects, id, err);
        if (r < 0 && r != -EAGAIN && r != -ENOENT && r != -ESTALE)
            log_warning("store the saved state %s: %s", id, err->message);
    }
    return r == -EAGAIN ? r : 0;
}

static void *publish(void *context)
{
    for (struct error err;; await_work(context))
        if (states_publish_missing(context, &err) < 0 || roots_publish_missing(context, &err) < 0)
            log_warning("store saved states and templates: %s", err.message);
    return NULL;
}

/* A template that is removed is only marked, and until it has gone its name cannot be fetched. */
static int collect_roots(struct objects *objects, struct error *err)
{
    uint64_t freed;
    int r = roots_collect(objects, err);

    return r <= 0 ? r
                  : supervisor_layers_collect(objects->instance, KEEP_ALL_LAYERS_MS, &freed, err);
}

static void *collect(void *context)
{
    struct objects *objects = context;

    for (struct error err;; clock_sleep_ms(COLLECT_EVERY_PERIODS * objects->sync_ms))
        if (collect_roots(objects, &err) < 0 || stock_collect(objects, &err) < 0)
            log_warning("collect in the object store: %s", err.message);
    return NULL;
}

int objects_start(const struct objects *setup, struct objects **ret_objects, struct error *err)
{
    if (!setup->bucket)
        return 0;

    struct service *service = xcalloc(1, sizeof *service);
    *service = (struct service){*setup, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};
    *ret_objects = &service->objects;

    int r = thread_start(publish, service, NULL) ?: thread_start(collect, service, NULL);
    return r < 0 ? fail_code(err, r, "start a thread") : 0;
}
