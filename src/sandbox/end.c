#include "sandbox/end.h"

#include <errno.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "sandbox/logs.h"
#include "sandbox/network.h"
#include "sandbox/pause/saved.h"
#include "sandbox/pause/state.h"
#include "sandbox/receipt.h"
#include "sandbox/retry.h"
#include "supervisor_client/client.h"

static const struct {
    const char *name, *text;
} causes[END_CAUSE_COUNT] = {
    [END_NONE] = {"unknown", "the cause is not known"},
    [END_KILLED] = {"killed", "it was killed on request"},
    [END_TIMEOUT] = {"timeout", "its timeout passed"},
    [END_OUT_OF_MEMORY] = {"out_of_memory", "it ran out of memory"},
    [END_DISK_FULL] = {"disk_full", "the host's disk was full"},
    [END_HOST_RESTART] = {"host_restart", "the host restarted"},
    [END_SERVER_STOPPED] = {"server_stopped", "the server was stopped"},
    [END_GUEST_EXITED] = {"guest_exited", "its init process exited"},
    [END_VM_CRASHED] = {"vm_crashed", "its virtual machine crashed"},
    [END_VM_HUNG] = {"vm_hung", "its virtual machine stopped answering"},
    [END_VM_GARBLED] = {"vm_garbled", "its virtual machine broke the protocol"},
    [END_NODE_LOST] = {"node_lost", "its node died or was cut off"},
    [END_NODE_CUT_OFF] = {"node_cut_off", "its node could not renew its lease, and stopped it"},
    [END_OUT_OF_CREDITS] = {"out_of_credits", "its credits ran out"},
    [END_EXPIRED] = {"expired", "it was paused for longer than its retention time"},
};

const char *end_cause_name(enum end_cause cause)
{
    return causes[cause < END_CAUSE_COUNT ? cause : END_NONE].name;
}

const char *end_cause_text(enum end_cause cause)
{
    return causes[cause < END_CAUSE_COUNT ? cause : END_NONE].text;
}

int fail_sandbox_gone(struct error *err, const char *id, enum end_cause cause)
{
    if (cause == END_NONE)
        return fail(err, -ESRCH, "sandbox '%.100s' was not found", id);
    return fail(err, -ESRCH, "sandbox '%s' was not found: %s", id, end_cause_text(cause));
}

int sandbox_finish(struct sandboxes *all, const char *id, enum end_cause cause, int64_t unix_ms,
                   struct error *err)
{
    _auto_live_ struct live *live = registry_find(all, slice_of(id));

    cause = meter_stop(all, live, id, cause, unix_ms);

    /* In this order, whoever sees the end finds the whole log, and whoever misses the sandbox
     * finds the cause. */
    if (live)
        logs_close(all, live);
    int r = record_set_end(all->store, id, cause, unix_ms, err);
    if (live) {
        live->has_ended = true;
        registry_remove(all, live);
    }
    network_detach(all->network, id);
    return r < 0 ? fail_context(err, "store the end of %s", id) : 0;
}

int sandbox_ask_supervisor(struct sandboxes *all, const char *id, struct sandbox_status *ret_status,
                           struct error *err)
{
    /* The supervisor remembers an end until it is stored, unless the host goes down. */
    int r = supervisor_status(all->instance, id, ret_status, err);
    if (r != -ESRCH)
        return r;

    *ret_status =
        (struct sandbox_status){.cause = END_HOST_RESTART, .ended_unix_ms = clock_unix_ms()};
    return 0;
}

int sandbox_refresh(struct sandboxes *all, const char *id, struct sandbox_status *ret_status,
                    struct error *err)
{
    _auto_live_ struct live *live = registry_find(all, slice_of(id));

    if (!live)
        return sandbox_ask_supervisor(all, id, ret_status, err);

    /* Whoever has the turn may take long, unless the sandbox is gone. */
    if (pthread_mutex_trylock(&live->turn) != 0) {
        int r = supervisor_status(all->instance, id, ret_status, err);

        if (r != -ESRCH && (r < 0 || ret_status->cause == END_NONE))
            return r;
        pthread_mutex_lock(&live->turn);
    }
    int r = pause_settle(all, live, ret_status, err);
    pthread_mutex_unlock(&live->turn);
    return r;
}

enum end_cause sandbox_stored_cause(struct sandboxes *all, const char *id)
{
    _auto_record_ struct record record = {0};
    struct error err;

    return record_load(all->store, id, &record, &err) > 0 ? record.cause : END_NONE;
}

enum end_cause sandbox_end_cause(struct sandboxes *all, struct slice id)
{
    _auto_sandbox_ struct sandbox *sandbox = sandbox_find_any(all, id);
    struct sandbox_status status = {0};
    char name[SANDBOX_ID_SIZE];
    struct error err;

    if (sandbox && sandbox_refresh(all, sandbox->id, &status, &err) == 0 &&
        status.cause == END_NONE)
        return END_NONE;
    return slice_copy(id, name, sizeof name) ? sandbox_stored_cause(all, name) : END_NONE;
}

static int dispose_again(struct sandboxes *all, const char *id, int64_t unused, struct error *err)
{
    _auto_sandbox_ struct sandbox *sandbox = sandbox_find_any(all, slice_of(id));

    (void)unused;
    int r = sandbox ? sandbox_kill(all, sandbox, err) : supervisor_kill(all->instance, id, err);
    return r == -ESRCH ? 0 : r;
}

static int end_on_disk(struct sandboxes *all, struct live *live, enum end_cause cause,
                       struct error *err)
{
    struct sandbox_status status = {0};

    memcpy(status.id, live->sandbox.id, sizeof status.id);
    /* Nothing would report this end again, so the sandbox stays whole unless it is stored. */
    if (pause_settle_alive(all, live, err) < 0 || receipt_store(all, &status, err) < 0 ||
        record_set_end(all->store, status.id, cause, clock_unix_ms(), err) < 0)
        return err->code;
    (void)sandbox_finish(all, status.id, cause, clock_unix_ms(), err);
    saved_destroy(all, live->saved_id);
    return 0;
}

int sandbox_end_as(struct sandboxes *all, struct live *live, enum end_cause cause,
                   struct error *err)
{
    const char *id = live->sandbox.id;

    if (depth_is_on_disk(live->depth))
        return end_on_disk(all, live, cause, err);

    /* The first cause stays, and the supervisor will report a kill. */
    if (cause != END_KILLED && record_set_end(all->store, id, cause, clock_unix_ms(), err) < 0)
        return err->code;
    int r = supervisor_kill(all->instance, id, err);
    if (r == -ESRCH)
        return pause_settle_alive(all, live, err) ?: fail_sandbox_gone(err, id, END_NONE);
    if (r < 0 && cause != END_KILLED)
        retry_later(dispose_again, id, 0);
    if (r < 0)
        return r;

    /* It is dead either way, and the supervisor reports that until it is stored. */
    if (sandbox_finish(all, id, cause, clock_unix_ms(), err) < 0)
        log_warning("%s", err->message);
    return 0;
}

int sandbox_kill(struct sandboxes *all, const struct sandbox *sandbox, struct error *err)
{
    WITH_LOCK(&live_of(sandbox)->turn);

    return sandbox_end_as(all, live_of(sandbox), END_KILLED, err);
}

void sandbox_dispose(struct sandboxes *all, const struct sandbox *sandbox)
{
    struct error err;

    if (sandbox_kill(all, sandbox, &err) < 0 && err.code != -ESRCH)
        retry_later(dispose_again, sandbox->id, 0);
}

void sandbox_discard(struct sandboxes *all, const char *id)
{
    struct error err;

    int r = supervisor_kill(all->instance, id, &err);
    if (r < 0 && r != -ESRCH)
        retry_later(dispose_again, id, 0);
    if (sandbox_finish(all, id, END_KILLED, clock_unix_ms(), &err) < 0)
        log_warning("%s", err.message);
}

int sandbox_set_timeout(struct sandboxes *all, const struct sandbox *sandbox, int64_t timeout_s,
                        enum timeout_change change, struct error *err)
{
    struct live *live = live_of(sandbox);
    WITH_LOCK(&live->turn);

    int r = meter_set_timeout(all, live, timeout_s, change, err);
    if (r != -ESRCH)
        return r;
    return pause_settle_alive(all, live, err) ?: fail_sandbox_paused(err, sandbox->id);
}
