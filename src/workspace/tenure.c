#include "workspace/tenure.h"

#include <errno.h>
#include <string.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/log.h"
#include "cluster/cluster.h"
#include "objects/stock.h"
#include "objects/turn.h"
#include "supervisor_client/transfer.h"
#include "workspace/keeper.h"
#include "workspace/sync.h"

#define ASK_MS 40000 /* less than the SDKs wait for a reply */
#define POLL_MS 100

struct title {
    char node[NODE_ID_SIZE], node_name[NODE_NAME_SIZE];
    bool is_ours, is_absent, is_orphaned, is_wanted, is_stored;
};

static int read_title(struct store *store, const char *id, struct title *ret_title,
                      struct error *err)
{
    _auto_rows_ struct store_rows rows = {0};

    int r = store_query(
        store,
        "SELECT w.node, coalesce(n.name, w.node), w.absent, coalesce(n.state, $2),"
        " w.wanted_by, coalesce(s.serial, 0) FROM workspaces w"
        " LEFT JOIN nodes n ON n.id = w.node"
        " LEFT JOIN shelves s ON s.kind = $3 AND s.subject = w.id WHERE w.id = $1",
        STORE_ARGS(STORE_TEXT(id), STORE_INT(NODE_DEAD), STORE_INT(STOCK_WORKSPACE)), &rows, err);
    if (r <= 0)
        return r < 0 ? r : fail(err, -ENOENT, "it has been deleted");

    const struct store_value *row = store_row(&rows, 0);
    *ret_title = (struct title){
        .is_ours = slice_is(row[0].bytes, node_self()),
        .is_absent = row[2].number != 0,
        .is_orphaned = row[3].number == NODE_DEAD,
        .is_wanted = row[4].bytes.len > 0,
        .is_stored = row[5].number > 0,
    };
    slice_copy(row[0].bytes, ret_title->node, sizeof ret_title->node);
    slice_copy(row[1].bytes, ret_title->node_name, sizeof ret_title->node_name);
    return 0;
}

/* In a transaction. The old owner is told what to delete, if it ever looks. */
static int convey(struct store *store, const char *id, const char *from, const char *to,
                  struct error *err)
{
    int r = store_run(store,
                      "UPDATE workspaces SET node = $3, absent = 1, wanted_by = ''"
                      " WHERE (id = $1 OR parent_id = $1) AND node = $2",
                      STORE_ARGS(STORE_TEXT(id), STORE_TEXT(from), STORE_TEXT(to)), err);
    if (r <= 0)
        return r;
    if (stock_fence(store, id, err) < 0)
        return err->code;
    return store_run(store,
                     "INSERT INTO stale_images (node, id) SELECT $2, id FROM workspaces"
                     " WHERE id = $1 OR parent_id = $1 ON CONFLICT DO NOTHING",
                     STORE_ARGS(STORE_TEXT(id), STORE_TEXT(from)), err);
}

/* In a transaction, so that the owner cannot return from the dead in between. */
static int inherit(struct store *store, const char *id, bool needs_files, struct error *err)
{
    struct title title;

    if (read_title(store, id, &title, err) < 0)
        return err->code;
    if (title.is_ours || !title.is_orphaned)
        return 0;
    if (needs_files && !title.is_stored)
        return fail(err, -EAGAIN, "it is only on node %s, which is dead", title.node_name);
    log_info("taking workspace %s over from the dead node %s", id, title.node_name);
    return convey(store, id, title.node, node_self(), err);
}

static int ask_for(struct store *store, const char *id, struct error *err)
{
    return store_run(store, "UPDATE workspaces SET wanted_by = $2 WHERE id = $1 AND node <> $2",
                     STORE_ARGS(STORE_TEXT(id), STORE_TEXT(node_self())), err);
}

/* A live owner answers by handing it over, or by striking the wish out. */
static int acquire(struct store *store, const char *id, bool needs_files, struct title *title,
                   struct error *err)
{
    int64_t deadline = deadline_in(ASK_MS);

    for (bool has_asked = false;;) {
        int r = read_title(store, id, title, err);

        if (r < 0 || title->is_ours)
            return r;
        if (clock_now_ms() > deadline)
            return fail(err, -EAGAIN, "node %s has not handed it over", title->node_name);
        if (title->is_orphaned) {
            r = store_begin(store, err)
                    ?: store_end(store, inherit(store, id, needs_files, err), err);
        } else if (title->is_wanted) {
            has_asked = true;
            clock_sleep_ms(POLL_MS);
        } else if (has_asked) {
            return fail(err, -ETXTBSY, "it is in use on node %s, which could not hand it over",
                        title->node_name);
        } else {
            r = ask_for(store, id, err);
            has_asked = true;
        }
        if (r < 0)
            return r;
    }
}

int tenure_note_image(struct workspaces *all, const char *id, struct error *err)
{
    if (!all->objects)
        return 0;

    int r = store_run_durably(all->store,
                              "UPDATE workspaces SET absent = 0 WHERE id = $1 AND node = $2",
                              STORE_ARGS(STORE_TEXT(id), STORE_TEXT(node_self())), err);
    sync_watch(all, id);
    return r < 0 ? r : r == 0 ? fail(err, -EAGAIN, "it has moved to another node; try again") : 0;
}

static int fetch(struct workspaces *all, const char *id, struct error *err)
{
    _auto_stock_ struct stock stock = {0};
    char stamp[TRANSFER_STAMP_SIZE];
    _auto_close_ int image = -1;
    struct title title;
    WITH_TURN(id);

    if (read_title(all->store, id, &title, err) < 0)
        return err->code;
    if (!title.is_ours)
        return fail(err, -EAGAIN, "it has moved to another node; try again");
    if (!title.is_absent)
        return 0;

    int r = stock_find(all->objects, STOCK_WORKSPACE, id, &stock, err);
    if (r <= 0)
        return r < 0 ? r : fail(err, -EUCLEAN, "it never reached the object store");
    return stock_load(all->objects, &stock, &image, err)
               ?: supervisor_workspace_import(all->instance, id, image, stock.voucher, stamp, err)
               ?: stock_set_detail(all->objects, &stock, stamp, err)
               ?: tenure_note_image(all, id, err);
}

int tenure_take(struct workspaces *all, const struct workspace *workspace, struct error *err)
{
    bool is_checkpoint = *workspace->parent_id;
    struct title title;

    if (!all->objects)
        return 0;
    int r = acquire(all->store, is_checkpoint ? workspace->parent_id : workspace->id, true, &title,
                    err);
    if (r == 0 && (is_checkpoint || title.is_absent))
        r = fetch(all, workspace->id, err);
    if (r < 0)
        return fail_context(err, "workspace '%s'", workspace->name);
    sync_watch(all, workspace->id);
    return 0;
}

int tenure_take_title(struct workspaces *all, const struct workspace *workspace, struct error *err)
{
    const char *id = *workspace->parent_id ? workspace->parent_id : workspace->id;

    if (all->objects && acquire(all->store, id, false, &(struct title){0}, err) < 0)
        return fail_context(err, "workspace '%s'", workspace->name);
    return 0;
}

static int store_checkpoints(struct workspaces *all, const struct workspace *workspace,
                             struct error *err)
{
    _auto_free_ struct workspace *checkpoints = NULL;

    int count = catalogue_list(all->store, workspace->team_id, workspace->id, &checkpoints, err);
    for (int i = 0; i < count; i++)
        if (sync_now(all, checkpoints[i].id, err) < 0 && err->code != -ESTALE)
            return err->code;
    return count < 0 ? count : 0;
}

/* Once the image is gone nothing can mount it, so no write comes after the last version. Ending a
 * keeper changes the image, which is what the second try is for. */
static int store_and_withdraw(struct workspaces *all, const char *id, struct error *err)
{
    int r = -ESTALE;

    for (int tries = 0; r == -ESTALE && tries < 2; tries++) {
        struct sync_outcome outcome;

        if ((r = sync_image(all, id, &outcome, err)) < 0)
            return r;
        r = supervisor_workspace_withdraw(all->instance, id, outcome.stamp, err);
    }
    return r == -ESTALE || r == -EBUSY ? fail(err, -ETXTBSY, "it is in use") : r;
}

int tenure_hand_over(struct workspaces *all, const char *id, const char *node_id, struct error *err)
{
    struct workspace workspace;
    struct title title;
    WITH_TURN(id);

    if (catalogue_load(all->store, id, &workspace, err) < 0)
        return err->code;
    _auto_keeper_turn_ struct keeper *keeper = keeper_dismiss(all, &workspace);

    if (read_title(all->store, id, &title, err) < 0)
        return err->code;
    if (!title.is_ours)
        return 0;
    if (store_checkpoints(all, &workspace, err) < 0 ||
        (!title.is_absent && store_and_withdraw(all, id, err) < 0))
        return err->code;

    int r = store_begin(all->store, err)
                ?: store_end(all->store, convey(all->store, id, node_self(), node_id, err), err);
    if (r < 0)
        sync_watch(all, id); /* which finds the image gone */
    return r < 0 ? r : 0;
}

static int grant_wishes(struct workspaces *all, struct error *err)
{
    _auto_rows_ struct store_rows rows = {0};

    int r = store_query(all->store,
                        "SELECT id, wanted_by FROM workspaces WHERE node = $1 AND wanted_by <> ''",
                        STORE_ARGS(STORE_TEXT(node_self())), &rows, err);
    for (size_t i = 0; r >= 0 && i < rows.count; i++) {
        const struct store_value *row = store_row(&rows, i);

        if (tenure_hand_over(all, row[0].bytes.ptr, row[1].bytes.ptr, err) == 0)
            continue;
        log_info("workspace %s stays here: %s", row[0].bytes.ptr, err->message);
        r = store_run(all->store, "UPDATE workspaces SET wanted_by = '' WHERE id = $1",
                      STORE_ARGS(row[0]), err);
    }
    return r;
}

/* It may have come back since. */
static int delete_if_stale(struct workspaces *all, const char *id, struct error *err)
{
    struct title title = {0};
    WITH_TURN(id);

    if (read_title(all->store, id, &title, err) < 0 && err->code != -ENOENT)
        return err->code;
    if (!title.is_ours && supervisor_workspace_delete(all->instance, id, err) < 0)
        return err->code;
    return store_run(all->store, "DELETE FROM stale_images WHERE node = $1 AND id = $2",
                     STORE_ARGS(STORE_TEXT(node_self()), STORE_TEXT(id)), err);
}

int tenures_tend(struct workspaces *all, struct error *err)
{
    _auto_rows_ struct store_rows ids = {0};

    int r = grant_wishes(all, err);
    if (r >= 0)
        r = store_query(all->store, "SELECT id FROM stale_images WHERE node = $1 LIMIT 64",
                        STORE_ARGS(STORE_TEXT(node_self())), &ids, err);
    for (size_t i = 0; r >= 0 && i < ids.count; i++)
        r = delete_if_stale(all, store_row(&ids, i)->bytes.ptr, err);
    return r;
}
