/* While this node is draining, each round pauses what runs, stores it, and gives it to another
 * node, which resumes it. Every step is in the database, so a new gateway goes on from there. */
#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/log.h"
#include "cluster/cluster.h"
#include "objects/objects.h"
#include "objects/turn.h"
#include "sandbox/move.h"
#include "sandbox/pause/state.h"
#include "template/catalogue.h"
#include "workspace/tenure.h"

#define ROUND_MS 1000
#define RETRY_MS 10000
/* For requests that are under way to end, because a pause cuts them off. */
#define GRACE_MS 60000
#define IDLE_REFERENCES 2 /* the registry's and ours */

struct drain {
    struct sandboxes *all;
    int64_t began;
    json_t *unfit; /* the ids of those that cannot be checkpointed; one try is enough */
    bool has_failed;
};

static void report(struct drain *drain, const char *id, const struct error *err)
{
    log_warning("%s stays on this node for now: %s", id, err->message);
    drain->has_failed = true;
}

/* What shares a workspace must meet again, so all that a team has with one goes the same way. */
static int choose_target(struct sandboxes *all, const struct sandbox_spec *spec,
                         const char *team_id, struct node *ret_node, struct error *err)
{
    const struct placement wanted = {
        .template_root = *spec->template_name && !team_id ? spec->template_name : NULL,
        .isolation = spec->isolation,
        .memory_mb = spec->size.memory_mb,
        .elsewhere = true,
        .affinity = team_id,
    };

    int r = cluster_place(all->cluster, &wanted, ret_node, err);
    return r < 0 ? r : r == 0 ? fail(err, -EBUSY, "no other node can take it") : 0;
}

static int pause_for_move(struct sandboxes *all, struct live *live, struct error *err)
{
    int64_t left_s = (MAX(live->deadline_unix_ms - clock_unix_ms(), 0) / 1000) + 1;

    if (pause_freeze(all, live, true, err) < 0)
        return err->code;
    return store_run(all->store, "UPDATE sandboxes SET resume_s = $2 WHERE id = $1",
                     STORE_ARGS(STORE_TEXT(live->sandbox.id), STORE_INT(left_s)), err);
}

static int put_away(struct sandboxes *all, struct live *live, struct error *err)
{
    WITH_LOCK(&live->turn);

    if (pause_settle_alive(all, live, err) < 0 ||
        (live->depth == DEPTH_RUNNING && pause_for_move(all, live, err) < 0) ||
        pause_write_out(all, live, err) < 0)
        return err->code;
    return depth_is_on_disk(live->depth) ? state_publish(all->objects, live->saved_id, err) : 0;
}

/* Unless a client has resumed it meanwhile. */
static int give(struct sandboxes *all, struct live *live, const struct node *target,
                struct error *err)
{
    WITH_TURN(live->sandbox.id);
    WITH_LOCK(&live->turn);

    if (live->has_ended || !depth_is_on_disk(live->depth))
        return 0;
    if (state_publish(all->objects, live->saved_id, err) < 0)
        return err->code;

    /* Whether or not the commit is made, the row decides from here on who adopts it. */
    live->has_moved = live->has_ended = true;
    registry_remove(all, live);
    return store_run_durably(
        all->store, "UPDATE sandboxes SET node = $3 WHERE id = $1 AND node = $2",
        STORE_ARGS(STORE_TEXT(live->sandbox.id), STORE_TEXT(node_self()), STORE_TEXT(target->id)),
        err);
}

static void move_sandbox(struct drain *drain, struct slice id, bool has_mounts, bool may_give)
{
    struct sandboxes *all = drain->all;
    _auto_sandbox_ struct sandbox *sandbox = sandbox_find_or_adopt(all, id);
    struct error err, ignored;
    struct node target;

    if (!sandbox || json_field(drain->unfit, sandbox->id))
        return;
    struct live *live = live_of(sandbox);
    if (live->depth == DEPTH_RUNNING && live->references > IDLE_REFERENCES &&
        clock_now_ms() < drain->began + GRACE_MS)
        return;

    /* What can be done while it still runs comes first. */
    int r = choose_target(all, &sandbox->spec, has_mounts ? sandbox->team_id : NULL, &target, &err)
                ?: root_publish_ahead(all->objects, &sandbox->spec, &err)
                ?: put_away(all, live, &err);
    if (r >= 0 && may_give)
        r = give(all, live, &target, &err);
    if (r >= 0 || r == -ESRCH)
        return;

    report(drain, sandbox->id, &err);
    if (r == -EINVAL)
        json_object_set_new(drain->unfit, sandbox->id, json_true());
    (void)arrival_resume(all, sandbox, &ignored);
}

/* Tasks and builds run in this gateway, so their sandboxes stay until they end. */
static int move_sandboxes(struct drain *drain, bool with_mounts, bool may_give, struct error *err)
{
    _auto_rows_ struct store_rows ids = {0};

    int r = store_query(
        drain->all->store,
        "SELECT id FROM sandboxes s WHERE node = $1 AND cause = 0 AND ready = 1"
        " AND CASE mounts WHEN '[]' THEN 0 ELSE 1 END = $2"
        " AND NOT EXISTS (SELECT 1 FROM tasks t WHERE t.id = s.payer_task_id AND "
        "t.status = 'running')"
        " AND NOT EXISTS (SELECT 1 FROM template_builds b WHERE b.sandbox_id = "
        "s.id AND b.status = $3)",
        STORE_ARGS(STORE_TEXT(node_self()), STORE_INT(with_mounts), STORE_INT(BUILD_BUILDING)),
        &ids, err);
    for (size_t i = 0; i < ids.count; i++)
        move_sandbox(drain, store_row(&ids, i)->bytes, with_mounts, may_give);
    return r;
}

static int move_workspaces(struct drain *drain, struct error *err)
{
    _auto_rows_ struct store_rows rows = {0};
    const struct sandbox_spec any = {.isolation = drain->all->instance->least_isolation};

    int r = store_query(drain->all->store,
                        "SELECT id, team_id FROM workspaces"
                        " WHERE node = $1 AND parent_id = '' AND ready = 1",
                        STORE_ARGS(STORE_TEXT(node_self())), &rows, err);
    for (size_t i = 0; i < rows.count; i++) {
        const struct store_value *row = store_row(&rows, i);
        struct node target;
        struct error one;

        if ((choose_target(drain->all, &any, row[1].bytes.ptr, &target, &one)
                 ?: tenure_hand_over(drain->all->workspaces, row[0].bytes.ptr, target.id, &one)) <
                0 &&
            one.code != -ETXTBSY)
            report(drain, row[0].bytes.ptr, &one);
    }
    return r;
}

/* A sandbox with workspaces lets go of them, follows them, and so finds them when it resumes. */
static int run_round(struct drain *drain, struct error *err)
{
    struct sandboxes *all = drain->all;
    struct node self;

    if (node_find(all->store, node_self(), &self, err) < 0)
        return err->code;
    all->is_draining = self.state == NODE_DRAINING;
    if (!all->is_draining) {
        drain->began = clock_now_ms();
        json_object_clear(drain->unfit);
        return 0;
    }
    if (move_sandboxes(drain, false, true, err) < 0 ||
        move_sandboxes(drain, true, false, err) < 0 || move_workspaces(drain, err) < 0)
        return err->code;
    return move_sandboxes(drain, true, true, err);
}

static void *run(void *all)
{
    struct drain drain = {all, clock_now_ms(), json_object()};

    for (struct error err;; clock_sleep_ms(drain.has_failed ? RETRY_MS : ROUND_MS)) {
        drain.has_failed = false;
        if (run_round(&drain, &err) < 0)
            log_warning("drain: %s", err.message);
    }
    return NULL;
}

int drain_start(struct sandboxes *all, struct error *err)
{
    int r = all->cluster && all->objects ? thread_start(run, all, NULL) : 0;

    return r < 0 ? fail_code(err, r, "start a thread") : 0;
}
