/* What clients ask for: a pause, a resume, and waking by traffic. */
#include <errno.h>
#include <sys/param.h>

#include "base/clock.h"
#include "sandbox/end.h"
#include "sandbox/pause/state.h"
#include "supervisor/client.h"

#define WAKE_TIMEOUT_S 300

static int refuse_without_memory(struct error *err)
{
    return fail(err, -EINVAL, "'memory: false' is not supported: this server pauses in memory");
}

int sandbox_pause(struct sandboxes *all, const struct sandbox *sandbox, bool keeps_memory,
                  struct error *err)
{
    struct live *live = live_of(sandbox);
    WITH_LOCK(&live->turn);

    if (pause_settle_alive(all, live, err) < 0)
        return err->code;
    if (live->depth != DEPTH_RUNNING)
        return fail(err, -EEXIST, "sandbox '%s' is already paused", sandbox->id);
    if (!keeps_memory)
        return refuse_without_memory(err);

    if (supervisor_freeze(all->instance, sandbox->id, err) < 0 ||
        pause_note_frozen(all, live, clock_unix_ms(), err) < 0)
        return err->code;
    return 0;
}

static int resume(struct sandboxes *all, struct live *live, const struct resume_request *request,
                  struct error *err)
{
    int64_t timeout_ms = 1000 * request->timeout_s;

    if (request->drops_memory)
        return refuse_without_memory(err);
    if (request->key_id) {
        WITH_LOCK(&live->lock);
        live->meter.payer = payer_of(live->sandbox.team_id, request->key_id, NULL);
    }
    if (ledger_admit(all->ledger, &live->meter.payer, err) < 0 ||
        registry_readmit(all, live, request->team->limits.sandboxes, err) < 0)
        return err->code;
    if (supervisor_thaw(all->instance, live->sandbox.id, timeout_ms, err) == 0 &&
        pause_note_running(all, live, timeout_ms, err) >= 0)
        return 1;

    if (live->depth != DEPTH_RUNNING) {
        struct error ignored;

        registry_set_counted(all, live, false);
        meter_stop(all, live, live->sandbox.id, END_NONE, clock_unix_ms());
        pause_settle_alive(all, live, &ignored);
    }
    return err->code;
}

int sandbox_resume(struct sandboxes *all, const struct sandbox *sandbox,
                   const struct resume_request *request, struct error *err)
{
    struct live *live = live_of(sandbox);
    WITH_LOCK(&live->turn);

    /* The supervisor refuses this if a deadline has just frozen the sandbox. */
    if (live->depth == DEPTH_RUNNING) {
        int r = sandbox_move_deadline(all, sandbox, request->timeout_s, TIMEOUT_EXTEND, err);
        if (r != -ESRCH)
            return r;
    }
    if (pause_settle_alive(all, live, err) < 0)
        return err->code;
    return resume(all, live, request, err);
}

int sandbox_wake(struct sandboxes *all, const struct sandbox *sandbox, struct error *err)
{
    struct live *live = live_of(sandbox);
    struct team team;

    if (!live->policy.auto_resume)
        return sandbox_is_paused(sandbox) ? fail_sandbox_paused(err, sandbox->id) : 0;
    if (!sandbox_is_paused(sandbox) && clock_unix_ms() < live->deadline_unix_ms)
        return 0;

    if (team_load(all->store, sandbox->team_id, &team, err) < 0)
        return err->code;
    const struct resume_request request = {
        .team = &team,
        .timeout_s = MIN(MAX(live->policy.timeout_s, WAKE_TIMEOUT_S), team.limits.timeout_s),
    };
    return sandbox_resume(all, sandbox, &request, err);
}

int sandbox_set_retention(struct sandboxes *all, const struct sandbox *sandbox, int64_t seconds,
                          struct error *err)
{
    struct live *live = live_of(sandbox);
    WITH_LOCK(&live->turn);

    int r = store_run_durably(all->store, "UPDATE sandboxes SET retention_s = $2 WHERE id = $1",
                              STORE_ARGS(STORE_TEXT(sandbox->id), STORE_INT(seconds)), err);
    if (r >= 0)
        live->policy.retention_s = seconds;
    return r;
}
