/* What clients ask for: a pause, a resume, and waking by traffic. */
#include <errno.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/log.h"
#include "sandbox/end.h"
#include "sandbox/pause/saved.h"
#include "sandbox/pause/state.h"
#include "sandbox/template_start.h"
#include "template/description.h"

#define WAKE_TIMEOUT_S 300

/* If its files cannot be written out, the sandbox goes on. */
static int pause_files(struct sandboxes *all, struct live *live, struct error *err)
{
    const struct team unlimited = {.limits.sandboxes = INT64_MAX};
    const struct resume_request undo = {
        .team = &unlimited,
        .timeout_s = MAX(live->deadline_unix_ms - clock_unix_ms(), 0) / 1000 + 1,
    };
    struct error later;

    if (pause_freeze(all, live, false, err) < 0)
        return err->code;
    if (disk_write_out(all, live, false, err) == 0)
        return 0;
    if (pause_make_run(all, live, &undo, &later) < 0)
        log_warning("%s stays paused: %s", live->sandbox.id, later.message);
    return err->code;
}

int sandbox_pause(struct sandboxes *all, const struct sandbox *sandbox, bool keeps_memory,
                  struct error *err)
{
    struct live *live = live_of(sandbox);
    WITH_LOCK(&live->turn);

    if (pause_require_running(all, live, err) < 0 ||
        saved_check_quota(all, sandbox->team_id, err) < 0)
        return err->code;
    return keeps_memory ? pause_freeze(all, live, true, err) : pause_files(all, live, err);
}

static void charge_to(struct live *live, const char *key_id)
{
    WITH_LOCK(&live->lock);

    live->meter.payer = payer_of(live->sandbox.team_id, key_id, NULL);
}

enum resumption {
    WAS_RUNNING,
    RESUMED,
    REBOOTED,
};

static int resume(struct sandboxes *all, struct live *live, const struct resume_request *request,
                  struct error *err)
{
    WITH_LOCK(&live->turn);

    /* The supervisor refuses this if a deadline has just frozen the sandbox. */
    if (live->depth == DEPTH_RUNNING) {
        int r = meter_set_timeout(all, live, request->timeout_s, TIMEOUT_EXTEND, err);
        if (r != -ESRCH)
            return r < 0 ? r : WAS_RUNNING;
    }
    if (pause_settle_alive(all, live, err) < 0)
        return err->code;
    if (all->is_stopping)
        return fail(err, -EBUSY, "the server is shutting down");
    if (request->key_id)
        charge_to(live, request->key_id);

    /* If its timeout was to drop the memory and that fails, going on with it is better than not. */
    bool reboots = request->drops_memory || !depth_keeps_memory(live->depth);
    if (reboots && depth_is_frozen(live->depth) && disk_write_out(all, live, false, err) < 0) {
        if (request->drops_memory)
            return err->code;
        reboots = false;
    }
    if (pause_make_run(all, live, request, err) < 0)
        return err->code;
    return reboots ? REBOOTED : RESUMED;
}

/* The sandbox has its files back, so a start command that fails does not fail the resume. */
static void start_again(struct sandboxes *all, const struct sandbox *sandbox, int64_t timeout_s)
{
    _auto_json_ json_t *description = NULL, *setup = NULL;
    struct error err;

    if (description_of_root(all->store, all->instance, sandbox->spec.template_name, &description,
                            &err) < 0 ||
        (template_has_start(description) &&
         (setup_load(all, sandbox, &setup, &err) < 0 ||
          template_await_ready(all, sandbox, description, json_field(setup, "envVars"), &err) < 0)))
        sandbox_log(all, sandbox->id, "error", "%s", err.message);
    sandbox_set_timeout(all, sandbox, timeout_s, TIMEOUT_REPLACE, &err);
}

int sandbox_resume(struct sandboxes *all, const struct sandbox *sandbox,
                   const struct resume_request *request, struct error *err)
{
    int r = resume(all, live_of(sandbox), request, err);

    if (r == REBOOTED)
        start_again(all, sandbox, request->timeout_s);
    return r < 0 ? r : r != WAS_RUNNING;
}

int sandbox_wake(struct sandboxes *all, const struct sandbox *sandbox, struct error *err)
{
    struct live *live = live_of(sandbox);
    struct team team;

    if (!live->policy.auto_resume || !depth_keeps_memory(live->depth))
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

    live->policy.retention_s = seconds;
    return store_run_durably(
        all->store, "UPDATE sandboxes SET retention_s = $2, expires_ms = $3 WHERE id = $1",
        STORE_ARGS(STORE_TEXT(sandbox->id), STORE_INT(seconds), STORE_INT(pause_expiry(all, live))),
        err);
}
