/* After a pause or a resume has failed halfway, with the gateway still alive. */
#include "sandbox/pause/state.h"
#include "sandbox/retry.h"

int pause_store_depth(struct sandboxes *all, const struct live *live, struct error *err)
{
    return store_run(all->store,
                     "UPDATE sandboxes SET depth = $2, end_ms = $3, expires_ms = $4"
                     " WHERE id = $1 AND cause = 0",
                     STORE_ARGS(STORE_TEXT(live->sandbox.id), STORE_INT(live->depth),
                                STORE_INT(live->paused_unix_ms),
                                STORE_INT(pause_expiry(all, live))),
                     err);
}

static int reconcile(struct sandboxes *all, const char *id, int64_t unused, struct error *err)
{
    _auto_live_ struct live *live = registry_find(all, slice_of(id));

    (void)unused;
    if (!live)
        return 0;
    WITH_LOCK(&live->turn);
    if (!live->has_ended && pause_settle(all, live, &(struct sandbox_status){0}, err) < 0)
        return err->code;
    return !live->has_ended && depth_is_frozen(live->depth) ? pause_store_depth(all, live, err) : 0;
}

void pause_reconcile_later(const char *id)
{
    retry_later(reconcile, id, 0);
}
