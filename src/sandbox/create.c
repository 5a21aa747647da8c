/* From a request to a running sandbox. Nothing here waits for the disk. */
#include <errno.h>
#include <string.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/log.h"
#include "http/client.h"
#include "sandbox/end.h"
#include "sandbox/isolation.h"
#include "sandbox/lifecycle.h"
#include "sandbox/logs.h"
#include "sandbox/network.h"
#include "sandbox/receipt.h"
#include "supervisor/client.h"
#include "template/choice.h"
#include "template/start.h"
#include "vault/inject.h"
#include "workspace/mounts.h"

#define GUEST_START_MS 30000

/* What is worked out before a sandbox is taken, so that a bad request never costs one. */
struct launch {
    const struct sandbox_request *request;
    struct record record; /* borrows its JSON from the request */
    struct template_choice template;
    struct network_plan *plan;
    struct mount_plan mounts;
};

static void launch_free(struct launch *launch)
{
    template_choice_free(&launch->template);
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
    if (r >= 0)
        r = network_plan(all->network, request->team, request->body, launch->template.description,
                         brokered, &launch->plan, err);
    if (r >= 0)
        r = mount_plan_make(all->workspaces, request->team->id, request->body,
                            request->workspace_key, &launch->mounts, err);
    launch->record.mounts = launch->mounts.listed;
    return r;
}

int sandbox_connect_guest(struct sandboxes *all, const struct sandbox *sandbox, int64_t deadline,
                          int *ret_fd, struct error *err)
{
    _auto_free_ char *path = instance_guest_socket(all->instance, sandbox->id);
    _auto_stream_ struct stream stream = STREAM_CLOSED;

    int r = stream_connect_unix(path, deadline, &stream);
    if (r == -ENOENT || r == -ECONNREFUSED)
        return fail_sandbox_gone(err, sandbox->id, END_NONE);
    if (r < 0)
        return fail_code(err, r, "connect to sandbox %s", sandbox->id);
    *ret_fd = take_fd(&stream.fd);
    return 0;
}

static char *init_message(const struct launch *launch)
{
    const struct sandbox_spec *spec = &launch->record.spec;
    const char *built = launch->record.origin.template_id;
    const char *ca_bundle = network_plan_ca_bundle(launch->plan);
    _auto_json_ json_t *message = json_object();

    json_object_set_new(message, "sandboxId", json_string(launch->record.id));
    json_object_set_new(message, "templateId", json_string(*built ? built : spec->template_name));
    json_object_set_new(message, "cpuCount", json_integer(spec->size.cpu));
    json_object_set_new(message, "memoryMB", json_integer(spec->size.memory_mb));
    json_object_set(message, "envVars", launch->request->env_vars);
    json_object_set(message, "templateEnv", json_field(launch->template.description, "env"));
    json_object_set(message, "user", json_field(launch->template.description, "user"));
    json_object_set(message, "workdir", json_field(launch->template.description, "workdir"));
    if (ca_bundle)
        json_object_set_new(message, "caBundle", json_string(ca_bundle));
    return json_to_text(message);
}

static int init_guest(struct sandboxes *all, const struct launch *launch,
                      const struct sandbox *sandbox, struct error *err)
{
    const struct http_field fields[] = {
        {SLICE("E2b-Sandbox-Port"), SLICE("49983")},
        {SLICE("Content-Type"), SLICE("application/json")},
    };
    int64_t deadline = deadline_in(GUEST_START_MS);
    _auto_buffer_ struct buffer reply = BUFFER(4 * KIB);
    int fd = -1;

    int r = sandbox_connect_guest(all, sandbox, deadline, &fd, err);
    if (r < 0)
        return r;

    _auto_stream_ struct stream stream = stream_of(fd);
    _auto_free_ char *message = init_message(launch);
    const struct http_request request = {
        .method = "POST",
        .target = "/init",
        .fields = fields,
        .field_count = ARRAY_SIZE(fields),
        .body = slice_of(message),
    };
    int status = http_call(&stream, &request, &reply, deadline, err);
    explicit_bzero(message, request.body.len);
    if (status >= 0 && status != 204)
        return fail(err, -EIO, "its guest answered %d: %s", status, buffer_text(&reply));
    return status < 0 ? status : 0;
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
    const char *id = launch->record.id;

    if (live->policy.on_timeout != ON_TIMEOUT_KILL &&
        supervisor_freeze_at_deadline(all->instance, id, err) < 0)
        return fail_start(err);
    if (mount_plan_apply(all->workspaces, &launch->mounts, id, err) < 0)
        return err->code;
    if (record_insert(all->store, &launch->record, err) < 0 ||
        receipt_note_secrets(all->store, id, launch->request->secret_names,
                             json_field(launch->request->body, "network"), err) < 0 ||
        network_attach(all->network, launch->plan, id, err) < 0 || logs_open(all, live, err) < 0 ||
        init_guest(all, launch, &live->sandbox, err) < 0 ||
        record_set_ready(all->store, id, err) < 0)
        return fail_start(err);
    return meter_start(all, live, err);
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

    /* Trouble on the host must not reach a client as, say, a refused key. */
    r = supervisor_create(all->instance, &record->spec, timeout_ms, record->id, err);
    if (r == -ENOENT || r == -EINVAL || r == -EBUSY)
        return r;
    if (r < 0)
        return fail_start(err);

    record->started_unix_ms = live->sandbox.started_unix_ms = live->logged_unix_ms =
        clock_unix_ms();
    record->end_unix_ms = live->deadline_unix_ms = record->started_unix_ms + timeout_ms;
    registry_name(all, live, record->id);

    r = set_up(all, launch, live, err);
    if (r < 0)
        sandbox_discard(all, record->id);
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
    if (template_choose(all->store, all->instance, request, &launch.record, &launch.template,
                        err) < 0 ||
        isolation_choose(all->instance, request->team, request->metadata,
                         &launch.record.spec.isolation, err) < 0)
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
    if (template_start_sandbox(all, &live->sandbox, &launch.template, request, err) < 0)
        return err->code;
    *ret_sandbox = &take_ptr(&live)->sandbox;
    return 0;
}
