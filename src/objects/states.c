/* Saved states across nodes. One never changes, so any node may hold a copy. */
#include <errno.h>
#include <string.h>

#include "base/clock.h"
#include "base/fd.h"
#include "cluster/cluster.h"
#include "objects/roots.h"
#include "objects/stock.h"
#include "objects/turn.h"

#define AWAIT_MS 45000 /* less than the SDKs wait for a reply */
#define POLL_MS 200

int state_publish(struct objects *objects, const char *saved_id, struct error *err)
{
    if (!objects)
        return 0;

    _auto_free_ struct root_outline *outline = xcalloc(1, sizeof *outline);
    _auto_free_ char *errand = xasprintf("store %s", saved_id); /* a restore does not wait for it */
    _auto_stock_ struct stock stock = {0};
    _auto_rows_ struct store_rows rows = {0};
    _auto_close_ int image = -1;
    char root[TEMPLATE_NAME_SIZE];
    WITH_TURN(errand);

    int r = store_query(objects->store, "SELECT root, isolation FROM saved_states WHERE id = $1",
                        STORE_ARGS(STORE_TEXT(saved_id)), &rows, err);
    if (r <= 0)
        return r < 0 ? r : fail(err, -ENOENT, "it has been deleted");
    if (stock_open(objects, STOCK_STATE, saved_id, &stock, err) < 0)
        return err->code;
    if (stock.version.serial > 0)
        return 0;

    const struct store_value *row = store_row(&rows, 0);
    const struct root_source source = {row[0].bytes.ptr, saved_id, (uint32_t)row[1].number};
    if (supervisor_state_export(objects->instance, saved_id, &image, stock.voucher, err) < 0 ||
        supervisor_root_outline(objects->instance, &source, outline, err) < 0)
        return err->code;

    /* Naming the root first keeps it from being collected. */
    root_shared_name(outline, root);
    return stock_set_detail(objects, &stock, root, err)
               ?: root_store(objects, &source, outline, err)
               ?: stock_store(objects, &stock, image, root, err);
}

static int await_stock(struct objects *objects, const char *saved_id, struct stock *stock,
                       uint32_t *ret_isolation, struct error *err)
{
    for (int64_t deadline = deadline_in(AWAIT_MS);; clock_sleep_ms(POLL_MS)) {
        _auto_rows_ struct store_rows rows = {0};

        int r =
            store_query(objects->store,
                        "SELECT v.isolation, v.node, n.name, coalesce(n.state, $2)"
                        " FROM saved_states v LEFT JOIN nodes n ON n.id = v.node WHERE v.id = $1",
                        STORE_ARGS(STORE_TEXT(saved_id), STORE_INT(NODE_DEAD)), &rows, err);
        if (r <= 0)
            return r < 0 ? r : fail(err, -ENOENT, "its saved state has been deleted");

        const struct store_value *row = store_row(&rows, 0);
        const char *maker = row[2].bytes.len ? row[2].bytes.ptr : row[1].bytes.ptr;
        *ret_isolation = (uint32_t)row[0].number;
        if ((r = stock_find(objects, STOCK_STATE, saved_id, stock, err)) != 0)
            return r < 0 ? r : 0;
        if (row[3].number == NODE_DEAD || clock_now_ms() > deadline ||
            slice_is(row[1].bytes, node_self()))
            return fail(err, -EAGAIN,
                        "its saved state has not reached the object store from node %s", maker);
    }
}

int state_fetch(struct objects *objects, const char *saved_id, struct error *err)
{
    if (!objects)
        return 0;

    _auto_stock_ struct stock stock = {0};
    _auto_close_ int image = -1;
    char root[TEMPLATE_NAME_SIZE];
    uint32_t isolation = 0;
    WITH_TURN(saved_id);

    int r = supervisor_state_export(objects->instance, saved_id, &image, NULL, err);
    if (r != -ENOENT)
        return r;
    return await_stock(objects, saved_id, &stock, &isolation, err)
               ?: root_provide(objects, stock.detail, isolation, root, err)
               ?: stock_load(objects, &stock, &image, err)
               ?: supervisor_state_import(objects->instance, saved_id, root, image, stock.voucher, err);
}

int state_note_user(struct objects *objects, const char *saved_id, const char *sandbox_id,
                    struct error *err)
{
    if (!objects)
        return 0;

    /* A state that is not stored, such as a fork's, lies on what its sandbox did. */
    return store_run(objects->store,
                     "INSERT INTO root_users (sandbox_id, root, since_ms) SELECT $2, root, $4 FROM"
                     " (SELECT detail AS root FROM shelves WHERE kind = $3 AND subject = $1"
                     "  UNION SELECT u.root FROM root_users u"
                     "  JOIN saved_states v ON v.sandbox_id = u.sandbox_id WHERE v.id = $1) below"
                     " WHERE root <> '' ON CONFLICT DO NOTHING",
                     STORE_ARGS(STORE_TEXT(saved_id), STORE_TEXT(sandbox_id),
                                STORE_INT(STOCK_STATE), STORE_INT(clock_unix_ms())),
                     err);
}
