#include "workspace/sync.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/log.h"
#include "base/thread.h"
#include "cluster/cluster.h"
#include "objects/stock.h"
#include "objects/turn.h"
#include "supervisor_client/transfer.h"

#define THREADS 4
/* A mount follows within this time of the call that announced it, even after a long fetch. */
#define WATCH_MS ((int64_t)15 * 60 * 1000)
/* Writers wait during a copy, so a large workspace is copied less often. */
#define PERIOD_PER_HOLD 10

struct watched {
    LIST_ENTRY(watched) link;
    char id[WORKSPACE_ID_SIZE];
    int64_t due, until;
    bool has_failed;
};

struct syncer {
    pthread_mutex_t lock;
    pthread_cond_t added;
    LIST_HEAD(, watched) list;
};

static int check_held(struct store *store, const char *id, struct error *err)
{
    _auto_rows_ struct store_rows rows = {0};

    int r =
        store_query(store, "SELECT 1 FROM workspaces WHERE id = $1 AND node = $2 AND absent = 0",
                    STORE_ARGS(STORE_TEXT(id), STORE_TEXT(node_self())), &rows, err);
    return r < 0 ? r : r == 0 ? fail(err, -ESTALE, "it is not on this node") : 0;
}

/* A gateway died in a hand-over, after the image was stored and deleted. */
static int note_absence(struct store *store, const char *id, struct error *err)
{
    if (store_run(store, "UPDATE workspaces SET absent = 1 WHERE id = $1 AND node = $2",
                  STORE_ARGS(STORE_TEXT(id), STORE_TEXT(node_self())), err) < 0)
        return err->code;
    return fail(err, -ESTALE, "it is not on this node");
}

int sync_image(struct workspaces *all, const char *id, struct sync_outcome *ret_outcome,
               struct error *err)
{
    _auto_stock_ struct stock stock = {0};
    struct workspace_export export;

    /* The epoch is read first: a change of owner then fails either the check or the commit. */
    int r = stock_find(all->objects, STOCK_WORKSPACE, id, &stock, err);
    if (r == 0)
        r = check_held(all->store, id, err)
                ?: stock_open(all->objects, STOCK_WORKSPACE, id, &stock, err);
    if (r < 0 || check_held(all->store, id, err) < 0)
        return err->code;

    int64_t began = clock_now_ms();
    r = supervisor_workspace_export(all->instance, id, stock.detail, &export, err);
    if (r < 0)
        return r == -ENOENT && stock.version.serial > 0 ? note_absence(all->store, id, err) : r;

    _auto_close_ int copy = export.fd;
    *ret_outcome = (struct sync_outcome){export.is_mounted, clock_now_ms() - began};
    memcpy(ret_outcome->stamp, export.stamp, sizeof export.stamp);
    memcpy(stock.voucher, export.voucher, sizeof export.voucher);
    return copy < 0 ? 0 : stock_store(all->objects, &stock, copy, export.stamp, err);
}

int sync_now(struct workspaces *all, const char *id, struct error *err)
{
    if (!all->objects)
        return 0;
    WITH_TURN(id);

    return sync_image(all, id, &(struct sync_outcome){0}, err);
}

static struct watched *add(struct syncer *syncer, const char *id, int64_t due)
{
    struct watched *watched = xcalloc(1, sizeof *watched);

    slice_copy(slice_of(id), watched->id, sizeof watched->id);
    watched->due = due;
    LIST_INSERT_HEAD(&syncer->list, watched, link);
    pthread_cond_signal(&syncer->added);
    return watched;
}

void sync_watch(struct workspaces *all, const char *id)
{
    if (!all->objects)
        return;
    WITH_LOCK(&all->syncer->lock);
    struct watched *watched = LIST_FIRST(&all->syncer->list);

    while (watched && strcmp(watched->id, id) != 0)
        watched = LIST_NEXT(watched, link);
    watched = watched ?: add(all->syncer, id, deadline_in(all->objects->sync_ms));
    watched->until = deadline_in(WATCH_MS);
}

/* It is not due again until its thread has put it back. */
static struct watched *take_next(struct syncer *syncer, int64_t period_ms)
{
    WITH_LOCK(&syncer->lock);

    for (;;) {
        struct watched *first = NULL;

        for (struct watched *one = LIST_FIRST(&syncer->list); one; one = LIST_NEXT(one, link))
            if (!first || one->due < first->due)
                first = one;
        if (first && first->due <= clock_now_ms()) {
            first->due = NO_DEADLINE;
            return first;
        }
        condition_wait(&syncer->added, &syncer->lock,
                       MIN(first ? first->due : NO_DEADLINE, deadline_in(period_ms)));
    }
}

static void put_back(struct syncer *syncer, struct watched *watched, int64_t due, bool is_settled)
{
    WITH_LOCK(&syncer->lock);

    watched->due = due;
    if (is_settled && clock_now_ms() > watched->until) {
        LIST_REMOVE(watched, link);
        free(watched);
    }
}

static void look_at(struct workspaces *all, struct watched *watched)
{
    struct sync_outcome outcome = {0};
    int64_t began = clock_now_ms();
    struct error err;
    int r;

    {
        WITH_TURN(watched->id);
        r = sync_image(all, watched->id, &outcome, &err);
    }
    bool has_failed = r < 0 && r != -ESTALE && r != -ENOENT;
    if (has_failed && !watched->has_failed)
        log_warning("the changes to workspace %s are only on this node: %s", watched->id,
                    err.message);
    if (r == 0 && watched->has_failed)
        log_info("the changes to workspace %s are stored again", watched->id);
    watched->has_failed = has_failed;

    int64_t period_ms = MAX(all->objects->sync_ms, PERIOD_PER_HOLD * outcome.held_ms);
    put_back(all->syncer, watched, began + period_ms, !has_failed && !outcome.is_mounted);
}

static void *work(void *context)
{
    struct workspaces *all = context;

    for (;;)
        look_at(all, take_next(all->syncer, all->objects->sync_ms));
    return NULL;
}

int sync_start(struct workspaces *all, struct error *err)
{
    _auto_rows_ struct store_rows ids = {0};

    if (!all->objects)
        return 0;
    all->syncer = xcalloc(1, sizeof *all->syncer);
    *all->syncer = (struct syncer){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};

    if (store_query(all->store,
                    "SELECT id FROM workspaces WHERE node = $1 AND ready = 1 AND absent = 0",
                    STORE_ARGS(STORE_TEXT(node_self())), &ids, err) < 0)
        return err->code;
    for (size_t i = 0; i < ids.count; i++)
        add(all->syncer, store_row(&ids, i)->bytes.ptr, 0);

    int r = 0;
    for (int i = 0; r == 0 && i < THREADS; i++)
        r = thread_start(work, all, NULL);
    return r < 0 ? fail_code(err, r, "start a thread") : 0;
}
