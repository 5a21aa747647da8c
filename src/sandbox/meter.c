#include "sandbox/meter.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/clock_jump.h"
#include "base/log.h"
#include "ledger/lease.h"
#include "sandbox/end.h"
#include "sandbox/lifecycle.h"
#include "sandbox/retry.h"
#include "supervisor_client/client.h"

#define ROUND_MS 250
#define SETTLE_EVERY_MS ((int64_t)5 * 60 * 1000)
/* How soon a running sandbox notices its team's first credits. */
#define UNMETERED_CHECK_MS 5000
/* For saving outputs once the credits have run out. */
#define FREE_SAVING_MS 10000

/* The free time between the end of the credits and the supervisor's deadline: for the gateway to
 * act first, for a job to notice, and for it to copy its outputs. */
static const int64_t grace_ms[] = {
    [SAVING_NONE] = 3000, [SAVING_LATER] = 30000, [SAVING_NOW] = 600000};

static struct lease lease_of(const struct live *live, int64_t deadline)
{
    const struct sandbox_spec *spec = &live->sandbox.spec;

    return (struct lease){
        .sandbox_id = live->sandbox.id,
        .template_name = spec->template_name,
        .payer = live->meter.payer,
        .cpu = spec->size.cpu,
        .memory_mb = spec->size.memory_mb,
        .wanted_until_unix_ms = deadline,
    };
}

/* The time on the clock that the deadline and the lease go by. */
static int64_t now_of(const struct live *live)
{
    return clock_now_ms() + live->meter.clock_offset_ms;
}

static int store_shift(struct sandboxes *all, const struct live *live, int64_t jump_ms,
                       struct error *err)
{
    const char *id = live->sandbox.id;

    if (lease_shift(all->ledger, id, jump_ms, err) < 0)
        return err->code;
    return record_set_deadline(all->store, id, live->deadline_unix_ms + jump_ms, err);
}

/* When the wall clock jumps, so do the deadline and the lease: no time has passed. */
static int follow_clock(struct sandboxes *all, struct live *live, struct error *err)
{
    struct meter *meter = &live->meter;
    int64_t jump_ms = clock_offset_ms() - meter->clock_offset_ms;

    if (!meter->is_running || llabs(jump_ms) < CLOCK_JUMP_MIN_MS)
        return 0;
    if (store_begin_unsynced(all->store, err) < 0 ||
        store_end(all->store, store_shift(all, live, jump_ms, err), err) < 0)
        return err->code;

    meter->clock_offset_ms += jump_ms;
    live->deadline_unix_ms += jump_ms;
    meter->renew_unix_ms += jump_ms;
    if (meter->paid_until_unix_ms != LEDGER_UNLIMITED)
        meter->paid_until_unix_ms += jump_ms;
    return 0;
}

static int renew(struct sandboxes *all, struct live *live, int64_t deadline, struct error *err)
{
    const struct lease lease = lease_of(live, deadline);
    struct meter *meter = &live->meter;
    int64_t now = now_of(live), until = 0;

    meter->renew_unix_ms = now;
    int r = lease_renew(all->ledger, &lease, now, &until, err);
    meter->has_run_out = r == -ENOCREDIT;
    if (meter->has_run_out)
        meter->paid_until_unix_ms = now;
    if (r < 0)
        return r;

    meter->paid_until_unix_ms = until;
    meter->renew_unix_ms += until == LEDGER_UNLIMITED ? UNMETERED_CHECK_MS
                            : until >= deadline       ? SETTLE_EVERY_MS
                                                      : MIN(SETTLE_EVERY_MS, (until - now) / 2);
    return 0;
}

static int tell_supervisor(struct sandboxes *all, const struct live *live, int64_t deadline,
                           struct error *err)
{
    int64_t grace = grace_ms[live->meter.has_run_out ? live->meter.saving : SAVING_NONE];
    int64_t end = MIN(deadline - grace, live->meter.paid_until_unix_ms) + grace;

    /* A deadline that the credits set pauses the sandbox, with or without a gateway. */
    if (live->policy.on_timeout == ON_TIMEOUT_KILL &&
        live->meter.paid_until_unix_ms != LEDGER_UNLIMITED &&
        supervisor_freeze_at_deadline(all->instance, live->sandbox.id,
                                      end < deadline && live->meter.saving == SAVING_NONE, err) < 0)
        return err->code;
    return supervisor_set_timeout(all->instance, live->sandbox.id, MAX(end - now_of(live), 0), err);
}

static int store_payer(struct store *store, const struct live *live, struct error *err)
{
    const struct payer *payer = &live->meter.payer;

    return store_run(store,
                     "UPDATE sandboxes SET payer_key_id = $2, payer_task_id = $3 WHERE id = $1",
                     STORE_ARGS(STORE_TEXT(live->sandbox.id), STORE_TEXT(payer->key_id),
                                STORE_TEXT(payer->task_id)),
                     err);
}

int meter_start(struct sandboxes *all, struct live *live, struct error *err)
{
    WITH_LOCK(&live->lock);

    if (live->meter.has_ended)
        return 0;
    live->meter.clock_offset_ms = clock_offset_ms();
    if (store_payer(all->store, live, err) < 0 || renew(all, live, live->deadline_unix_ms, err) < 0)
        return err->code;
    live->meter.is_running = true;
    return live->meter.paid_until_unix_ms < live->deadline_unix_ms
               ? tell_supervisor(all, live, live->deadline_unix_ms, err)
               : 0;
}

int meter_adopt(struct sandboxes *all, struct live *live, const char *id, struct error *err)
{
    _auto_rows_ struct store_rows rows = {0};

    int r =
        store_query(all->store, "SELECT payer_key_id, payer_task_id FROM sandboxes WHERE id = $1",
                    STORE_ARGS(STORE_TEXT(id)), &rows, err);
    if (r <= 0)
        return r;

    const struct store_value *row = store_row(&rows, 0);
    live->meter.payer = payer_of(live->sandbox.team_id, row[0].bytes.ptr, row[1].bytes.ptr);
    live->meter.clock_offset_ms = clock_offset_ms();
    live->meter.is_running = live->depth == DEPTH_RUNNING;
    return 0;
}

int meter_set_timeout(struct sandboxes *all, struct live *live, int64_t timeout_s,
                      enum timeout_change change, struct error *err)
{
    const struct meter *meter = &live->meter;
    WITH_LOCK(&live->lock);
    int64_t unix_ms = now_of(live) + 1000 * timeout_s;

    if (change == TIMEOUT_EXTEND)
        unix_ms = MAX(unix_ms, live->deadline_unix_ms);
    if (meter->is_running && !meter->has_run_out && unix_ms > meter->paid_until_unix_ms) {
        int r = renew(all, live, unix_ms, err);

        if (r < 0 && (r != -ENOCREDIT || meter->saving == SAVING_NONE))
            return r;
    }
    if (tell_supervisor(all, live, unix_ms, err) < 0)
        return err->code;
    live->deadline_unix_ms = unix_ms;
    return record_set_deadline(all->store, live->sandbox.id, unix_ms, err) < 0 ? err->code : 0;
}

static bool was_cut_short(struct sandboxes *all, const char *id, int64_t unix_ms)
{
    _auto_record_ struct record record = {0};
    struct error ignored;

    return record_load(all->store, id, &record, &ignored) > 0 &&
           record.end_unix_ms > unix_ms + 1000;
}

static int end_lease_again(struct sandboxes *all, const char *id, int64_t unix_ms,
                           struct error *err)
{
    _auto_live_ struct live *live = registry_find(all, slice_of(id));

    if (!live)
        return lease_end(all->ledger, id, unix_ms, err);
    WITH_LOCK(&live->lock);
    return live->meter.is_running ? 0 : lease_end(all->ledger, id, unix_ms, err);
}

enum end_cause meter_stop(struct sandboxes *all, struct live *live, const char *id,
                          enum end_cause cause, int64_t unix_ms)
{
    struct error err;

    if (live) {
        WITH_LOCK(&live->lock);
        /* `unix_ms` may be from either side of a jump, and is never in the future. */
        (void)follow_clock(all, live, &err);
        if (live->meter.is_running)
            unix_ms = MIN(unix_ms, now_of(live) + CLOCK_JUMP_MIN_MS);
        live->meter.is_running = false;
        live->meter.has_ended |= cause != END_NONE;
    }

    /* Nobody knows when a host went down, so its last stretch is free. */
    int64_t charged_until = cause == END_HOST_RESTART ? 0 : unix_ms;
    int ran_out = lease_end(all->ledger, id, charged_until, &err);
    if (ran_out < 0)
        retry_later(end_lease_again, id, charged_until);

    if (cause != END_TIMEOUT || !(ran_out > 0 || (live && live->meter.has_run_out)))
        return cause;
    return was_cut_short(all, id, unix_ms) ? END_OUT_OF_CREDITS : cause;
}

/* A sandbox that cannot pay is paused. Its meter has stopped, and no lock is held. */
static int out_of_credits(struct sandboxes *all, struct live *live, struct error *err)
{
    struct sandbox_status status;

    sandbox_log(all, live->sandbox.id, "warn", "its credits ran out");
    return supervisor_freeze(all->instance, live->sandbox.id, err)
               ?: sandbox_refresh(all, live->sandbox.id, &status, err);
}

/* A client chooses its task's budget, and can drag out the saving. So that the two do not buy free
 * time over and over, a long saving is charged to the team for as long as it can pay. */
static int charge_long_saving(struct sandboxes *all, struct live *live, struct error *err)
{
    struct lease lease = lease_of(live, live->deadline_unix_ms);
    struct meter *meter = &live->meter;
    int64_t now = now_of(live), until = 0;

    if (meter->saving == SAVING_NONE || now < meter->paid_until_unix_ms + FREE_SAVING_MS)
        return 0;
    *lease.payer.task_id = '\0';
    meter->renew_unix_ms = now + LEASE_MIN_MS / 2;
    int r = lease_renew(all->ledger, &lease, now, &until, err);
    return r == -ENOCREDIT ? 0 : r;
}

static int keep_paid(struct sandboxes *all, struct live *live, struct error *err)
{
    struct meter *meter = &live->meter;
    struct sandbox_status status = {0};
    WITH_LOCK(&live->lock);

    if (follow_clock(all, live, err) < 0)
        return err->code;
    if (!meter->is_running || now_of(live) < meter->renew_unix_ms)
        return 0;
    if (meter->has_run_out)
        return charge_long_saving(all, live, err);

    /* The registry learns of an end only after the teardown, which is not to be charged. */
    if (meter->paid_until_unix_ms != LEDGER_UNLIMITED) {
        int r = supervisor_status(all->instance, live->sandbox.id, &status, err);

        if (r < 0 || status.cause != END_NONE || status.frozen)
            return r;
    }

    int r = renew(all, live, live->deadline_unix_ms, err);
    if ((r < 0 && r != -ENOCREDIT) || meter->paid_until_unix_ms == LEDGER_UNLIMITED)
        return r;
    return tell_supervisor(all, live, live->deadline_unix_ms, err);
}

static bool must_stop(struct live *live)
{
    WITH_LOCK(&live->lock);

    if (!live->meter.is_running || !live->meter.has_run_out || live->meter.saving != SAVING_NONE)
        return false;
    live->meter.is_running = false;
    return true;
}

static void visit(struct sandboxes *all, struct live *live)
{
    struct error err;

    int r = keep_paid(all, live, &err);
    if (must_stop(live))
        r = out_of_credits(all, live, &err);
    if (r < 0 && r != -ESRCH)
        log_warning("meter sandbox %s: %s", live->sandbox.id, err.message);
}

void *meter_watch(void *all)
{
    for (;; clock_sleep_ms(ROUND_MS))
        registry_each(all, visit);
    return NULL;
}

void sandbox_set_saving(const struct sandbox *sandbox, enum saving saving)
{
    live_of(sandbox)->meter.saving = saving;
}

int sandbox_check_credit(const struct sandbox *sandbox, struct error *err)
{
    const struct meter *meter = &live_of(sandbox)->meter;

    if (meter->has_run_out && meter->saving != SAVING_NOW)
        return fail(err, -ENOCREDIT, "out of credits: the balance or a cap was spent while it ran");
    return 0;
}
