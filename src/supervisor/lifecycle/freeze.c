/* The first depth of a pause. A frozen sandbox keeps its memory, gets no CPU and has no deadline.
 */
#include <errno.h>

#include "base/clock.h"
#include "base/log.h"
#include "supervisor/state.h"

/* While it is being saved, the record is enough: see saver.c. */
static int set_freezer(const struct supervisor *supervisor, const struct sandbox *sandbox,
                       bool frozen, struct error *err)
{
    if (sandbox->saver.fd >= 0)
        return 0;
    return cgroup_set_frozen(&supervisor->site.cgroups, sandbox->record.status.id, frozen, err);
}

/* Adoption sets the freezer as the record says, so a crash between the two does no harm. */
int sandbox_freeze(struct supervisor *supervisor, struct sandbox *sandbox, struct error *err)
{
    struct sandbox_status *status = &sandbox->record.status;
    struct error ignored;

    if (status->frozen)
        return 0;
    status->frozen = true;
    status->frozen_unix_ms = clock_unix_ms();
    if (roster_save(supervisor, sandbox, err) == 0 &&
        set_freezer(supervisor, sandbox, true, err) == 0)
        return 0;

    status->frozen = false;
    roster_save(supervisor, sandbox, &ignored);
    return fail(err, -EIO, "the sandbox cannot be frozen: %s", err->message);
}

int sandbox_thaw(struct supervisor *supervisor, struct sandbox *sandbox, int64_t timeout_ms,
                 struct error *err)
{
    struct record *record = &sandbox->record;

    if (record->status.frozen && set_freezer(supervisor, sandbox, false, err) < 0)
        return err->code;
    record->status.frozen = sandbox->freeze_is_news = false;
    record->deadline = deadline_in(timeout_ms);
    loop_wake_by(supervisor, record->deadline);
    return roster_save(supervisor, sandbox, err);
}

void sandbox_meet_deadline(struct supervisor *supervisor, struct sandbox *sandbox)
{
    struct error err;

    if (sandbox->record.freezes_at_deadline) {
        if (sandbox_freeze(supervisor, sandbox, &err) == 0) {
            sandbox->freeze_is_news = supervisor->has_freeze_news = true;
            sandboxes_report_freeze(supervisor);
            return;
        }
        log_error("%s: %s", sandbox->record.status.id, err.message);
    }
    sandbox_end(supervisor, sandbox, END_TIMEOUT);
}

/* Once is enough, because a new gateway asks after every sandbox. */
void sandboxes_report_freeze(struct supervisor *supervisor)
{
    for (size_t i = 0; supervisor->has_freeze_news && i < supervisor->sandbox_count; i++) {
        struct sandbox *sandbox = supervisor->sandboxes[i];

        if (!sandbox->freeze_is_news || sandbox->record.phase != PHASE_RUNNING)
            continue;
        if (requests_reply(&supervisor->end_waiter, &sandbox->record.status, NULL) == 0)
            sandbox->freeze_is_news = false;
        return;
    }
    supervisor->has_freeze_news = false;
}

int sandboxes_refuse_if_frozen(const struct supervisor *supervisor, struct error *err)
{
    for (size_t i = 0; i < supervisor->sandbox_count; i++) {
        const struct record *record = &supervisor->sandboxes[i]->record;

        if (record->phase == PHASE_RUNNING && record->status.frozen)
            return fail(err, -EBUSY,
                        "sandbox %s is paused in memory; stop a running server to have it written "
                        "to disk, or give --force to end it",
                        record->status.id);
    }
    return 0;
}
