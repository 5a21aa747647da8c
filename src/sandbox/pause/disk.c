/* The second depth. One commit moves a sandbox to disk and one brings it back; whatever the
 * supervisor has of a sandbox that the store calls written out is a leftover. */
#include <errno.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "objects/objects.h"
#include "sandbox/boot.h"
#include "sandbox/logs.h"
#include "sandbox/network.h"
#include "sandbox/pause/saved.h"
#include "sandbox/pause/state.h"
#include "template/description.h"

int disk_drop_leftover(struct sandboxes *all, struct live *live, struct error *err)
{
    logs_close(all, live);
    network_suspend(all->network, live->sandbox.id);

    int r = supervisor_discard(all->instance, live->sandbox.id, &(struct sandbox_status){0}, err);
    return r == -ESRCH ? 0 : r;
}

/* A restored sandbox counts its usage from zero, so its receipt needs this run's. */
static int commit(struct store *store, const char *id, const struct saved *saved, enum depth depth,
                  const struct sandbox_usage *usage, struct error *err)
{
    if (saved_keep(store, saved, err) < 0)
        return err->code;
    return store_run(store,
                     "UPDATE sandboxes SET depth = $2, saved_id = $3, pause_note = '',"
                     " past_cpu_ns = past_cpu_ns + $4, past_oom_kills = past_oom_kills + $5,"
                     " past_peak_bytes = CASE WHEN past_peak_bytes > $6"
                     "  THEN past_peak_bytes ELSE $6 END WHERE id = $1",
                     STORE_ARGS(STORE_TEXT(id), STORE_INT(depth), STORE_TEXT(saved->id),
                                STORE_INT(usage->cpu_ns), STORE_INT(usage->oom_kills),
                                STORE_INT(usage->memory_peak_bytes)),
                     err);
}

int disk_write_out(struct sandboxes *all, struct live *live, bool keeps_memory, struct error *err)
{
    const char *id = live->sandbox.id;
    struct saved saved = {.use = SAVED_PAUSE, .has_memory = keeps_memory};
    enum depth depth = keeps_memory ? DEPTH_DISK : DEPTH_DISK_FILES;
    struct sandbox_status status;

    if (supervisor_status(all->instance, id, &status, err) < 0 ||
        saved_take(all, &live->sandbox, &saved, err) < 0)
        return err->code;
    if (store_begin(all->store, err) < 0 ||
        store_end(all->store, commit(all->store, id, &saved, depth, &status.usage, err), err) < 0) {
        /* The commit may have been made all the same. A sweep goes by what the store says. */
        (void)saved_keep(all->store, &saved, &(struct error){0});
        all->has_litter = true;
        return err->code;
    }

    live->depth = depth;
    memcpy(live->saved_id, saved.id, sizeof live->saved_id);
    registry_set_counted(all, live, false);
    states_publish_soon(all->objects);
    sandbox_log(all, id, "info", "sandbox written to disk %s its memory",
                keeps_memory ? "with" : "without");
    if (disk_drop_leftover(all, live, err) < 0)
        pause_reconcile_later(id);
    return 0;
}

static int restore(struct sandboxes *all, struct live *live, const struct revival *revival,
                   int64_t timeout_ms, struct error *err)
{
    const struct sandbox *sandbox = &live->sandbox;
    _auto_free_ char *ca_bundle = NULL;
    char id[SANDBOX_ID_SIZE];

    memcpy(id, sandbox->id, sizeof id);
    if (revival_restore(all, revival, timeout_ms, id, err) < 0 ||
        (live->policy.on_timeout != ON_TIMEOUT_KILL &&
         supervisor_freeze_at_deadline(all->instance, id, true, err) < 0) ||
        network_resume(all->network, sandbox, &ca_bundle, err) < 0 || logs_open(all, live, err) < 0)
        return err->code;

    struct boot boot = {.ca_bundle = ca_bundle};
    if (revival->has_memory)
        return guest_revise(all, sandbox, &boot, err);

    _auto_json_ json_t *description = NULL;
    if (description_of_root(all->store, all->instance, sandbox->spec.template_name, &description,
                            err) < 0)
        return err->code;
    boot = (struct boot){description, json_field(revival->setup, "envVars"), ca_bundle};
    return guest_boot(all, sandbox, &boot, err);
}

int disk_read_back(struct sandboxes *all, struct live *live, const struct resume_request *request,
                   struct error *err)
{
    _auto_revival_ struct revival revival = {0};

    if (revival_open(all, live->saved_id, live->sandbox.team_id, request->workspace_key, &revival,
                     err) < 0)
        return err->code;
    revival.has_memory &= !request->drops_memory;
    if (restore(all, live, &revival, 1000 * request->timeout_s, err) < 0)
        return err->code;

    WITH_LOCK(&live->lock);
    live->cpu_ns = 0;
    live->cpu_since_ms = clock_now_ms();
    return 0;
}

int pause_add_past_usage(struct store *store, const char *id, struct sandbox_usage *usage,
                         struct error *err)
{
    _auto_rows_ struct store_rows rows = {0};

    int r = store_query(
        store, "SELECT past_cpu_ns, past_oom_kills, past_peak_bytes FROM sandboxes WHERE id = $1",
        STORE_ARGS(STORE_TEXT(id)), &rows, err);
    if (r <= 0)
        return r;

    const struct store_value *row = store_row(&rows, 0);
    usage->cpu_ns += (uint64_t)row[0].number;
    usage->oom_kills += (uint64_t)row[1].number;
    if (usage->memory_peak_bytes < (uint64_t)row[2].number)
        usage->memory_peak_bytes = (uint64_t)row[2].number;
    return 0;
}
