/* Declares dead the nodes whose leases have run out, and has what they owned dealt with. */
#include "base/clock.h"
#include "base/log.h"
#include "cluster/state.h"

#define IS_OVERDUE "state <> " NODE_IS_DEAD " AND lease_end_ms < " DATABASE_NOW_MS
#define IS_UNBURIED "state = " NODE_IS_DEAD " AND buried = 0"

/* In a transaction. */
int bury_if_dead(struct cluster *cluster, const char *node_id, struct error *err)
{
    int r = store_run(cluster->setup.store,
                      "UPDATE nodes SET buried = 1, sandboxes = 0, room = 0"
                      " WHERE id = $1 AND " IS_UNBURIED,
                      STORE_ARGS(STORE_TEXT(node_id)), err);

    for (size_t i = 0; r > 0 && i < cluster->watcher_count; i++) {
        const struct cluster_watcher *watcher = &cluster->watchers[i];

        if (watcher->node_died && watcher->node_died(watcher->context, node_id, err) < 0)
            return fail_context(err, "clear up after node %s", node_id);
    }
    return r;
}

/* The verdict is committed first, so that it stands even if clearing up fails. */
static int bury(struct cluster *cluster, const char *id, const char *name, struct error *err)
{
    struct store *store = cluster->setup.store;

    int r =
        store_run(store, "UPDATE nodes SET state = " NODE_IS_DEAD " WHERE id = $1 AND " IS_OVERDUE,
                  STORE_ARGS(STORE_TEXT(id)), err);
    if (r > 0)
        log_warning("node %s (%s) is dead: its lease has run out", name, id);
    if (r < 0 || store_begin(store, err) < 0)
        return err->code;
    return store_end(store, bury_if_dead(cluster, id, err), err);
}

static int bury_overdue(struct cluster *cluster, struct error *err)
{
    _auto_rows_ struct store_rows rows = {0};

    int r = store_query(cluster->setup.store,
                        "SELECT id, name FROM nodes WHERE id <> $1"
                        " AND (" IS_OVERDUE " OR " IS_UNBURIED ")",
                        STORE_ARGS(STORE_TEXT(node_self())), &rows, err);
    for (size_t i = 0; r >= 0 && i < rows.count; i++)
        r = bury(cluster, store_row(&rows, i)[0].bytes.ptr, store_row(&rows, i)[1].bytes.ptr, err);
    return r;
}

void *bury_forever(void *context)
{
    struct cluster *cluster = context;
    /* After an outage of the database, the others get time to come back too. */
    int64_t grace_ms = cluster->setup.settings.lease_s * 1000 / 3;

    for (struct error err;; clock_sleep_ms(NODE_RENEWAL_MS))
        if (cluster->steady_since <= clock_now_ms() - grace_ms && bury_overdue(cluster, &err) < 0)
            log_warning("look for dead nodes: %s", err.message);
    return NULL;
}
