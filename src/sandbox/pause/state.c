#include "sandbox/pause/state.h"

#include <errno.h>
#include <sys/param.h>

#include "base/clock.h"
#include "sandbox/admission.h"
#include "sandbox/end.h"
#include "sandbox/quota.h"
#include "supervisor_client/client.h"

/* The two clocks that a deadline passes through differ by less. */
#define DEADLINE_SLACK_MS 1000

bool sandbox_is_paused(const struct sandbox *sandbox)
{
    return live_of(sandbox)->depth != DEPTH_RUNNING;
}

int fail_sandbox_paused(struct error *err, const char *id)
{
    return fail(err, -ESRCH, "sandbox '%s' was not found running: it is paused; connect to it", id);
}

int64_t pause_expiry(const struct sandboxes *all, const struct live *live)
{
    int64_t asked = 1000 * live->policy.retention_s, allowed = all->pausing.days * DAY_MS;
    int64_t kept = asked && allowed ? MIN(asked, allowed) : MAX(asked, allowed);

    return kept ? live->paused_unix_ms + kept : 0;
}

static int note_frozen(struct sandboxes *all, struct live *live, bool keeps_memory, int64_t unix_ms,
                       struct error *err)
{
    live->depth = keeps_memory ? DEPTH_FROZEN : DEPTH_FROZEN_FILES;
    live->paused_unix_ms = unix_ms;
    meter_stop(all, live, live->sandbox.id, END_NONE, unix_ms);
    registry_set_counted(all, live, false);
    attachments_cut(live);
    sandbox_log(all, live->sandbox.id, "info", "sandbox paused");
    int r = pause_store_depth(all, live, err);
    if (r < 0)
        pause_reconcile_later(live->sandbox.id);
    if (!keeps_memory || all->pausing.write_out_s == 0)
        pausing_nudge(all);
    return r;
}

int pause_freeze(struct sandboxes *all, struct live *live, bool keeps_memory, struct error *err)
{
    /* It may be frozen even if the answer is lost. */
    if (supervisor_freeze(all->instance, live->sandbox.id, err) < 0) {
        pause_reconcile_later(live->sandbox.id);
        return err->code;
    }
    return note_frozen(all, live, keeps_memory, clock_unix_ms(), err) < 0 ? err->code : 0;
}

/* Memory is dropped only where that was asked for: at the timeout, and not when credits end. */
static int note_missed_freeze(struct sandboxes *all, struct live *live, int64_t unix_ms,
                              struct error *err)
{
    bool timed_out = unix_ms + DEADLINE_SLACK_MS >= live->deadline_unix_ms;

    return note_frozen(all, live, !timed_out || live->policy.on_timeout != ON_TIMEOUT_PAUSE_FILES,
                       unix_ms, err);
}

static int settle_on_disk(struct sandboxes *all, struct live *live, struct error *err)
{
    int r = supervisor_status(all->instance, live->sandbox.id, &(struct sandbox_status){0}, err);

    if (r < 0)
        return r == -ESRCH ? 0 : r;
    return disk_drop_leftover(all, live, err);
}

int pause_settle(struct sandboxes *all, struct live *live, struct sandbox_status *ret_status,
                 struct error *err)
{
    struct sandbox_status status = {.frozen = true};

    if (depth_is_on_disk(live->depth)) {
        *ret_status = status;
        return settle_on_disk(all, live, err);
    }

    int r = sandbox_ask_supervisor(all, live->sandbox.id, &status, err);
    if (r < 0)
        return r;
    if (status.cause != END_NONE) {
        r = sandbox_finish(all, live->sandbox.id, status.cause, status.ended_unix_ms, err);
    } else if (status.frozen && live->depth == DEPTH_RUNNING) {
        r = note_missed_freeze(all, live, status.frozen_unix_ms, err);
    } else if (!status.frozen && live->depth != DEPTH_RUNNING) {
        /* No client heard of this resume, so it is taken back. */
        r = supervisor_freeze(all->instance, live->sandbox.id, err);
        status.frozen = true;
    }
    if (r < 0)
        return r;
    *ret_status = status;
    return 0;
}

int pause_settle_alive(struct sandboxes *all, struct live *live, struct error *err)
{
    struct sandbox_status status = {0};

    if (!live->has_ended && pause_settle(all, live, &status, err) < 0)
        return err->code;
    if (!live->has_ended)
        return 0;
    if (live->has_moved)
        return fail(err, -EAGAIN, "sandbox '%s' has just moved to another node; try again",
                    live->sandbox.id);
    return fail_sandbox_gone(err, live->sandbox.id, sandbox_stored_cause(all, live->sandbox.id));
}

int pause_require_running(struct sandboxes *all, struct live *live, struct error *err)
{
    if (pause_settle_alive(all, live, err) < 0)
        return err->code;
    if (live->depth != DEPTH_RUNNING)
        return fail(err, -EEXIST, "sandbox '%s' is paused", live->sandbox.id);
    return 0;
}

static int start_running(struct sandboxes *all, struct live *live,
                         const struct resume_request *request, struct error *err)
{
    int64_t timeout_ms = 1000 * request->timeout_s;
    _auto_turn_ struct turn turn = {0};

    if (depth_is_on_disk(live->depth) && admission_enter(all, live, &turn, err) < 0)
        return err->code;
    int r = depth_is_on_disk(live->depth)
                ? disk_read_back(all, live, request, err)
                : supervisor_thaw(all->instance, live->sandbox.id, timeout_ms, err);
    live->deadline_unix_ms = clock_unix_ms() + timeout_ms;
    if (r < 0 || meter_start(all, live, err) < 0 || quota_begin(all->store, request->team, err) < 0)
        return err->code;
    r = store_run(all->store,
                  "UPDATE sandboxes SET depth = 0, end_ms = $2, saved_id = '', pause_note = '',"
                  " resume_s = 0"
                  " WHERE id = $1 AND cause = 0",
                  STORE_ARGS(STORE_TEXT(live->sandbox.id), STORE_INT(live->deadline_unix_ms)), err);
    return quota_end(all->store, r, err);
}

int pause_make_run(struct sandboxes *all, struct live *live, const struct resume_request *request,
                   struct error *err)
{
    bool was_counted = live->is_counted;
    struct error later;

    if (ledger_admit(all->ledger, &live->meter.payer, err) < 0 ||
        quota_check(all->store, request->team, err) < 0 ||
        registry_readmit(all, live, request->team->limits.sandboxes, err) < 0)
        return err->code;
    if (start_running(all, live, request, err) < 0) {
        registry_set_counted(all, live, was_counted);
        meter_stop(all, live, live->sandbox.id, END_NONE, clock_unix_ms());
        if (pause_settle(all, live, &(struct sandbox_status){0}, &later) < 0)
            pause_reconcile_later(live->sandbox.id);
        return err->code;
    }

    live->depth = DEPTH_RUNNING;
    sandbox_log(all, live->sandbox.id, "info", "sandbox resumed");
    all->has_litter |= *live->saved_id != '\0';
    *live->saved_id = '\0';
    return 0;
}
