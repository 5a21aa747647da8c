/* From a request to a running sandbox. Nothing here waits for the disk. */
#include <errno.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "objects/objects.h"
#include "sandbox/admission.h"
#include "sandbox/boot.h"
#include "sandbox/end.h"
#include "sandbox/isolation.h"
#include "sandbox/lifecycle.h"
#include "sandbox/logs.h"
#include "sandbox/network.h"
#include "sandbox/pause/heritage.h"
#include "sandbox/quota.h"
#include "sandbox/receipt.h"
#include "sandbox/template_choice.h"
#include "sandbox/template_start.h"
#include "supervisor_client/client.h"
#include "vault/inject.h"
#include "workspace/mounts.h"

/* What is worked out before a sandbox is taken, so that a bad request never costs one. */
struct launch {
    const struct sandbox_request *request;
    struct record record; /* borrows its JSON from the request */
    struct template_choice template;
    struct heritage heritage;
    struct network_plan *plan; /* NULL for a fork, which has its parent's */
    struct mount_plan mounts;
};

static void launch_free(struct launch *launch)
{
    template_choice_free(&launch->template);
    heritage_free(&launch->heritage);
    network_plan_free(&launch->plan);
    mount_plan_free(&launch->mounts);
}

static int plan_launch(struct sandboxes *all, struct launch *launch, struct error *err)
{
    const struct sandbox_request *request = launch->request;
    _auto_json_ json_t *brokered = json_array();

    int r = 0;
    if (request->secret_names)
        r = secrets_inject(all->vault, request->team->id, request->secret_names, request->env_vars,
                           brokered, err)
                ?: sandbox_check_injected(request, err);
    if (r >= 0 && !request->parent)
        r = network_plan(all->network, request->team, request->body, launch->template.description,
                         brokered, &launch->plan, err);
    if (r >= 0)
        r = mount_plan_make(all->workspaces, request->team->id, launch->heritage.mounts_body,
                            request->workspace_key, &launch->mounts, err);
    if (r >= 0)
        r = heritage_complete(&launch->heritage, request, &launch->mounts, err);
    if (r >= 0 && request->policy.on_timeout != ON_TIMEOUT_KILL)
        r = saved_check_quota(all, request->team->id, err);
    launch->record.mounts = json_field(launch->heritage.setup, "volumeMounts");
    return r;
}

static int greet_guest(struct sandboxes *all, const struct launch *launch,
                       const struct network_plan *plan, const struct sandbox *sandbox,
                       struct stream *ret_booting, struct error *err)
{
    const struct heritage *heritage = &launch->heritage;
    struct boot boot = {launch->template.description, launch->request->env_vars,
                        network_plan_ca_bundle(plan)};

    if (heritage_has_memory(heritage))
        return guest_revise(all, sandbox, &boot, err);
    boot.env_vars = json_field(heritage->setup, "envVars");
    return guest_begin_boot(all, sandbox, &boot, ret_booting, err);
}

static int fail_start(struct error *err)
{
    fail(err, -EAGAIN, "the sandbox did not start: %s", err->message);
    log_warning("%s", err->message);
    return -EAGAIN;
}

/* If the gateway dies before the last step, the next one finds a record that is not ready, or
 * none, and discards the sandbox. */
static int set_up(struct sandboxes *all, const struct launch *launch, struct live *live,
                  struct error *err)
{
    const struct parent *parent = launch->request->parent;
    const struct network_plan *plan = parent ? parent->network : launch->plan;
    const char *id = launch->record.id;
    _auto_stream_ struct stream booting = STREAM_CLOSED;

    if (live->policy.on_timeout != ON_TIMEOUT_KILL &&
        supervisor_freeze_at_deadline(all->instance, id, true, err) < 0)
        return fail_start(err);
    if (mount_plan_apply(all->workspaces, &launch->mounts, id, err) < 0)
        return err->code;
    if (greet_guest(all, launch, plan, &live->sandbox, &booting, err) < 0)
        return fail_start(err);
    if (quota_begin(all->store, launch->request->team, err) < 0)
        return err->code;
    if (quota_end(all->store, record_insert(all->store, &launch->record, err), err) < 0 ||
        setup_store(all, &live->sandbox, launch->heritage.setup, err) < 0 ||
        (parent && receipt_inherit_secrets(all->store, id, parent->record->id, err) < 0) ||
        receipt_note_secrets(all->store, id, launch->request->secret_names,
                             json_field(launch->request->body, "network"), err) < 0 ||
        network_attach(all->network, plan, id, err) < 0 || logs_open(all, live, err) < 0 ||
        (booting.fd >= 0 && guest_finish_boot(&live->sandbox, &booting, err) < 0) ||
        record_set_ready(all->store, id, err) < 0)
        return fail_start(err);
    return meter_start(all, live, err);
}

/* Sets the record's id. */
static int take_sandbox(struct sandboxes *all, struct launch *launch, const struct live *live,
                        struct error *err)
{
    struct record *record = &launch->record;
    int64_t timeout_ms = 1000 * launch->request->timeout_s;
    _auto_turn_ struct turn turn = {0};

    if (admission_enter(all, live, &turn, err) < 0)
        return err->code;
    if (launch->heritage.revival)
        return revival_restore(all, launch->heritage.revival, timeout_ms, record->id, err);
    if (start_state_restore(all, launch->request, &launch->template, record, &launch->heritage))
        return 0;

    /* Trouble on the host must not reach a client as, say, a refused key. */
    int r = supervisor_create(all->instance, &record->spec, timeout_ms, record->id, err);
    if (r == -ENOENT && all->objects && *record->origin.template_id) {
        if (root_fetch(all->objects, record->spec.template_name, err) < 0)
            return err->code;
        r = supervisor_create(all->instance, &record->spec, timeout_ms, record->id, err);
    }
    if (r == -ESTALE) /* its template's base is gone, which no retry mends */
        return fail(err, -EINVAL, "%s", err->message);
    return r >= 0 || r == -ENOENT || r == -EINVAL || r == -EBUSY ? r : fail_start(err);
}

static int start(struct sandboxes *all, struct launch *launch, struct live *live, struct error *err)
{
    struct record *record = &launch->record;
    int64_t timeout_ms = 1000 * launch->request->timeout_s;

    live->meter.payer =
        payer_of(record->team_id, launch->request->key_id, launch->request->task_id);
    int r = ledger_admit(all->ledger, &live->meter.payer, err) ?: plan_launch(all, launch, err);
    if (r < 0)
        return r;

    if (quota_check(all->store, launch->request->team, err) < 0 ||
        take_sandbox(all, launch, live, err) < 0)
        return err->code;

    record->started_unix_ms = live->sandbox.started_unix_ms = live->logged_unix_ms =
        clock_unix_ms();
    record->end_unix_ms = live->deadline_unix_ms = record->started_unix_ms + timeout_ms;
    registry_name(all, live, record->id);

    r = set_up(all, launch, live, err);
    if (r < 0)
        sandbox_discard(all, record->id);
    return r;
}

static int run_start_command(struct sandboxes *all, const struct launch *launch, struct live *live,
                             struct error *err)
{
    const json_t *description = launch->template.description;
    const struct sandbox *sandbox = &live->sandbox;
    json_t *env_vars = json_field(launch->heritage.setup, "envVars");
    int64_t began = clock_now_ms();

    if (heritage_has_memory(&launch->heritage) || !template_has_start(description))
        return 0;

    int r = template_await_ready(all, sandbox, description, env_vars, err);
    if (r >= 0) {
        start_state_offer(all, launch->request, &launch->heritage, live, clock_now_ms() - began);
        r = sandbox_set_timeout(all, sandbox, launch->request->timeout_s, TIMEOUT_REPLACE, err);
    }
    if (r < 0)
        sandbox_dispose(all, sandbox);
    return r;
}

/* The digest is keyed, because the body holds secrets. */
static struct idempotency idempotency_of(struct sandboxes *all,
                                         const struct sandbox_request *request)
{
    struct idempotency idempotency = {0};

    if (request->idempotency_key.len) {
        _auto_free_ char *body = json_dumps(request->body, JSON_COMPACT | JSON_SORT_KEYS);

        slice_copy(request->idempotency_key, idempotency.key, sizeof idempotency.key);
        seed_derive_text(&all->seed, "create request", slice_of(body), idempotency.digest);
    }
    return idempotency;
}

int sandbox_create(struct sandboxes *all, const struct sandbox_request *request,
                   struct sandbox **ret_sandbox, struct error *err)
{
    _cleanup_(launch_free) struct launch launch = {
        .request = request,
        .record = {.spec = request->spec,
                   .metadata = request->metadata,
                   .ingress = request->ingress,
                   .policy = request->policy,
                   .idempotency = idempotency_of(all, request)},
    };
    memcpy(launch.record.team_id, request->team->id, sizeof launch.record.team_id);
    if (request->parent)
        launch.record.origin = request->parent->record->origin;
    else if (template_choose(all->store, all->instance, request, &launch.record, &launch.template,
                             err) < 0)
        return err->code;
    if (isolation_choose(all->instance, request->team, request->metadata,
                         &launch.record.spec.isolation, err) < 0 ||
        heritage_open(all, request, &launch.template, &launch.record, &launch.heritage, err) < 0)
        return err->code;
    _auto_live_ struct live *live = live_new(&launch.record);

    int r = registry_reserve(all, live, request->team->limits.sandboxes, ret_sandbox, err);
    if (r != 0)
        return r < 0 ? r : 0;

    r = start(all, &launch, live, err);
    if (r < 0) {
        registry_remove(all, live);
        return r;
    }
    registry_publish(all, live);
    if (run_start_command(all, &launch, live, err) < 0)
        return err->code;
    *ret_sandbox = &take_ptr(&live)->sandbox;
    return 0;
}
