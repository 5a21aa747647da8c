#include <errno.h>

#include "base/clock.h"
#include "base/log.h"
#include "cluster/cluster.h"
#include "objects/turn.h"
#include "sandbox/end.h"
#include "sandbox/move.h"
#include "sandbox/pause/state.h"
#include "workspace/tenure.h"

#define ROUND_MS 1000
#define RETRY_MS 5000

#define CAN_BE_INHERITED                                                                   \
    "cause = 0 AND depth >= $3"                                                            \
    " AND node IN (SELECT id FROM nodes WHERE state = $4)"                                 \
    " AND EXISTS (SELECT 1 FROM nodes WHERE id = $2 AND (isolations >> CAST(isolation AS " \
    "INTEGER)) & 1 = 1)"
#define INHERITANCE_ARGS STORE_INT(DEPTH_DISK), STORE_INT(NODE_DEAD)

static int adopt(struct sandboxes *all, const char *id, struct error *err)
{
    const struct store_value *args =
        STORE_ARGS(STORE_TEXT(id), STORE_TEXT(node_self()), INHERITANCE_ARGS);
    _auto_record_ struct record record = {0};
    _auto_rows_ struct store_rows rows = {0};
    WITH_TURN(id);
    _auto_live_ struct live *known = registry_find(all, slice_of(id));

    if (known)
        return 0;
    /* Anyone can ask for any id, so a miss costs no transaction. */
    int r = store_query(all->store,
                        "SELECT node FROM sandboxes WHERE id = $1 AND"
                        " ((node = $2 AND cause = 0 AND depth >= $3) OR (" CAN_BE_INHERITED "))",
                        args, &rows, err);
    if (r > 0 && !slice_is(store_row(&rows, 0)->bytes, node_self()))
        r = store_run_durably(all->store,
                              "UPDATE sandboxes SET node = $2 WHERE id = $1 AND " CAN_BE_INHERITED,
                              args, err);
    if (r > 0)
        r = record_load(all->store, id, &record, err);
    return r <= 0 ? r : sandbox_adopt(all, &record, err) ?: 1;
}

int arrival_resume(struct sandboxes *all, const struct sandbox *sandbox, struct error *err)
{
    _auto_rows_ struct store_rows rows = {0};
    struct team team;

    int r = store_query(all->store, "SELECT resume_s FROM sandboxes WHERE id = $1 AND resume_s > 0",
                        STORE_ARGS(STORE_TEXT(sandbox->id)), &rows, err);
    if (r <= 0 || team_load(all->store, sandbox->team_id, &team, err) < 0)
        return r == 0 ? 0 : err->code;

    const struct resume_request request = {&team, .timeout_s = store_row(&rows, 0)->number};
    r = sandbox_resume(all, sandbox, &request, err);
    if (r == -EAGAIN || r == -EBUSY || r == -ETXTBSY)
        return r;
    if (r < 0)
        log_warning("sandbox %s was moved, and stays paused: %s", sandbox->id, err->message);
    return store_run(all->store, "UPDATE sandboxes SET resume_s = 0 WHERE id = $1",
                     STORE_ARGS(STORE_TEXT(sandbox->id)), err);
}

struct sandbox *sandbox_find_or_adopt(struct sandboxes *all, struct slice id)
{
    struct sandbox *sandbox = sandbox_find_any(all, id);
    char name[SANDBOX_ID_SIZE];
    struct error err;

    if (!all->cluster || !all->objects || (sandbox && !sandbox_is_paused(sandbox)))
        return sandbox;
    if (!sandbox && slice_copy(id, name, sizeof name)) {
        if (adopt(all, name, &err) < 0)
            log_warning("adopt sandbox %s: %s", name, err.message);
        sandbox = sandbox_find_any(all, id);
    }
    /* A request that finds it between two runs waits for the next. */
    if (sandbox && !all->is_draining)
        (void)arrival_resume(all, sandbox, &err);
    return sandbox;
}

/* Those that are to run again, and those that only an owner can delete as expired. */
static int take_in_due(struct sandboxes *all, struct error *err)
{
    _auto_rows_ struct store_rows ids = {0};
    int worst = 0;

    if (store_query(
            all->store,
            "SELECT id FROM sandboxes WHERE cause = 0 AND depth <> 0"
            " AND (resume_s > 0 OR expires_ms BETWEEN 1 AND $1)"
            " AND (node = $2 OR (" CAN_BE_INHERITED ")) ORDER BY end_ms LIMIT 256",
            STORE_ARGS(STORE_INT(clock_unix_ms()), STORE_TEXT(node_self()), INHERITANCE_ARGS), &ids,
            err) < 0)
        return err->code;

    for (size_t i = 0; i < ids.count && !all->is_draining; i++) {
        struct slice id = store_row(&ids, i)->bytes;
        struct error one;

        int r = adopt(all, id.ptr, &one);
        _auto_sandbox_ struct sandbox *sandbox = sandbox_find_any(all, id);
        if (r < 0 || (sandbox && arrival_resume(all, sandbox, &one) < 0))
            worst = fail(err, one.code, "resume the moved sandbox %s: %s", id.ptr, one.message);
    }
    return worst;
}

static void *take_in(void *context)
{
    for (struct error err;; clock_sleep_ms(ROUND_MS)) {
        if (take_in_due(context, &err) < 0) {
            log_warning("%s", err.message);
            clock_sleep_ms(RETRY_MS);
        }
    }
    return NULL;
}

/* Not on the thread above, which may be waiting for another node to do the same. */
static void *give_workspaces(void *context)
{
    struct sandboxes *all = context;

    for (struct error err;; clock_sleep_ms(ROUND_MS))
        if (tenures_tend(all->workspaces, &err) < 0)
            log_warning("hand over workspaces: %s", err.message);
    return NULL;
}

int arrivals_start(struct sandboxes *all, struct error *err)
{
    if (!all->cluster || !all->objects)
        return 0;

    int r = thread_start(take_in, all, NULL) ?: thread_start(give_workspaces, all, NULL);
    return r < 0 ? fail_code(err, r, "start a thread") : 0;
}
