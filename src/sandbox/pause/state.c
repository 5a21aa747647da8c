#include "sandbox/pause/state.h"

#include <errno.h>

#include "base/clock.h"
#include "sandbox/end.h"
#include "sandbox/lifecycle.h"
#include "supervisor/client.h"

bool sandbox_is_paused(const struct sandbox *sandbox)
{
    return live_of(sandbox)->depth != DEPTH_RUNNING;
}

int fail_sandbox_paused(struct error *err, const char *id)
{
    return fail(err, -ESRCH, "sandbox '%s' was not found running: it is paused; connect to it", id);
}

int pause_note_frozen(struct sandboxes *all, struct live *live, int64_t unix_ms, struct error *err)
{
    live->depth = DEPTH_FROZEN;
    live->paused_unix_ms = unix_ms;
    meter_stop(all, live, live->sandbox.id, END_NONE, unix_ms);
    registry_set_counted(all, live, false);
    attachments_cut(live);
    sandbox_log(all, live->sandbox.id, "info", "sandbox paused");
    return record_set_depth(all->store, live->sandbox.id, DEPTH_FROZEN, unix_ms, err);
}

int pause_note_running(struct sandboxes *all, struct live *live, int64_t timeout_ms,
                       struct error *err)
{
    live->deadline_unix_ms = clock_unix_ms() + timeout_ms;
    if (meter_start(all, live, err) < 0)
        return err->code;
    live->depth = DEPTH_RUNNING;
    sandbox_log(all, live->sandbox.id, "info", "sandbox resumed");
    return record_set_depth(all->store, live->sandbox.id, DEPTH_RUNNING, live->deadline_unix_ms,
                            err);
}

int pause_settle(struct sandboxes *all, struct live *live, struct sandbox_status *ret_status,
                 struct error *err)
{
    struct sandbox_status status = {0};

    int r = sandbox_ask_supervisor(all, live->sandbox.id, &status, err);
    if (r < 0)
        return r;

    if (status.cause != END_NONE) {
        r = sandbox_finish(all, live->sandbox.id, status.cause, status.ended_unix_ms, err);
    } else if (status.frozen && live->depth == DEPTH_RUNNING) {
        r = pause_note_frozen(all, live, status.frozen_unix_ms, err);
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

    int r = pause_settle(all, live, &status, err);
    if (r < 0 || status.cause == END_NONE)
        return r;
    return fail_sandbox_gone(err, live->sandbox.id, sandbox_stored_cause(all, live->sandbox.id));
}
