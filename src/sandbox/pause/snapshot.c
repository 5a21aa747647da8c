/* A snapshot is a template's build that holds a saved state. */
#include <string.h>

#include "base/log.h"
#include "objects/objects.h"
#include "sandbox/pause/fork.h"
#include "sandbox/pause/saved.h"
#include "sandbox/pause/state.h"

static int capture(struct sandboxes *all, struct live *live, struct saved *saved, struct error *err)
{
    WITH_LOCK(&live->turn);

    if (pause_require_running(all, live, err) < 0 ||
        saved_check_quota(all, live->sandbox.team_id, err) < 0)
        return err->code;
    return saved_take(all, &live->sandbox, saved, err);
}

/* The build comes first: a state that is kept and that no build holds would be swept. */
static int publish(struct store *store, const struct sandbox *sandbox,
                   const struct snapshot_order *order, const struct saved *saved,
                   struct template_entry *ret_template, json_t **ret_tags, struct error *err)
{
    _auto_template_build_ struct template_build build = {.size = sandbox->spec.size};
    _auto_json_ json_t *tags = NULL;

    slice_copy(slice_of(saved->id), build.snapshot_id, sizeof build.snapshot_id);
    memcpy(build.root, sandbox->spec.template_name, sizeof build.root);
    if (template_add_build(store, order->team, order->name, NULL, &build, ret_template, &tags,
                           err) < 0 ||
        store_begin(store, err) < 0 || store_end(store, saved_keep(store, saved, err), err) < 0 ||
        template_finish_build(store, &build, err) < 0)
        return err->code;
    *ret_tags = take_ptr(&tags);
    return 0;
}

/* A snapshot that has lost its tag is in no listing, and must not count against the quota. */
static void drop_replaced(struct sandboxes *all, const char *template_id)
{
    struct error ignored;

    if (store_run(all->store,
                  "DELETE FROM template_builds WHERE template_id = $1 AND snapshot_id <> ''"
                  " AND status = $2 AND NOT EXISTS"
                  " (SELECT 1 FROM template_tags g WHERE g.build_id = template_builds.id)",
                  STORE_ARGS(STORE_TEXT(template_id), STORE_INT(BUILD_READY)), &ignored) > 0)
        snapshots_sweep(all);
}

int sandbox_snapshot(struct sandboxes *all, const struct sandbox *sandbox,
                     const struct snapshot_order *order, struct template_entry *ret_template,
                     json_t **ret_tags, struct error *err)
{
    struct saved saved = {.use = SAVED_SNAPSHOT, .has_memory = order->keeps_memory};

    if (capture(all, live_of(sandbox), &saved, err) < 0)
        return err->code;

    int r = publish(all->store, sandbox, order, &saved, ret_template, ret_tags, err);
    if (r < 0)
        saved_destroy(all, saved.id);
    else
        drop_replaced(all, ret_template->id);
    states_publish_soon(all->objects);
    return r;
}

void snapshots_sweep(struct sandboxes *all)
{
    struct error err;

    if (saved_sweep(all, &err) < 0)
        log_warning("delete snapshots: %s", err.message);
}

#define STALE_STATES "(SELECT id FROM saved_states WHERE purpose = $1 AND used_ms < $2)"

/* A template that has nothing else goes too. */
int snapshots_expire(struct sandboxes *all, int64_t unused_since_unix_ms, struct error *err)
{
    const struct store_value *args =
        STORE_ARGS(STORE_INT(SAVED_SNAPSHOT), STORE_INT(unused_since_unix_ms));

    if (store_run(all->store,
                  "DELETE FROM templates WHERE id IN (SELECT template_id FROM template_builds"
                  "  WHERE snapshot_id IN " STALE_STATES ")"
                  " AND NOT EXISTS (SELECT 1 FROM template_builds b"
                  "  WHERE b.template_id = templates.id AND b.snapshot_id NOT IN " STALE_STATES ")",
                  args, err) < 0)
        return err->code;
    if (store_run(all->store, "DELETE FROM template_builds WHERE snapshot_id IN " STALE_STATES,
                  args, err) < 0)
        return err->code;
    /* A captured start has no build to lose, and is swept as a fork's state is. */
    return store_run(all->store, "UPDATE saved_states SET purpose = $3 WHERE id IN " STALE_STATES,
                     STORE_ARGS(STORE_INT(SAVED_START), args[1], STORE_INT(SAVED_FORK)), err);
}
