#include "sandbox/network.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/log.h"
#include "base/thread.h"
#include "http/client.h"
#include "sandbox/network/publish.h"
#include "sandbox/network/request.h"
#include "sandbox/network/saved.h"
#include "sandbox/receipt.h"

#define GUEST_TIMEOUT_MS 10000

struct network_plan {
    char team_id[TEAM_ID_SIZE];
    json_t *request;
    struct policy *policy;
    char *ca_bundle;
};

static void receive(void *context, const json_t *message)
{
    struct network *network = context;
    const char *id = json_string_value(json_field(message, "id"));
    const json_t *record = json_field(message, "record");
    struct error err;

    if (id && link_message_is(message, "refusal"))
        sandbox_log(network->sandboxes, id, "warn", "%.*s",
                    SLICE_ARG(json_slice(json_field(message, "text"))));
    if (id && link_message_is(message, "ended") && json_is_object(record)) {
        _auto_free_ char *text = json_to_text(record);
        if (store_run(network->store,
                      "UPDATE sandbox_networks SET record = $2 WHERE sandbox_id = $1",
                      STORE_ARGS(STORE_TEXT(id), STORE_TEXT(text)), &err) < 0)
            log_error("store the network record of %s: %s", id, err.message);
    }
}

int network_start(const struct instance *instance, struct store *store, struct vault *vault,
                  struct sandboxes *sandboxes, struct network **ret_network, struct error *err)
{
    /* Never freed: its threads last as long as the process. */
    struct network *network = xcalloc(1, sizeof *network);

    *network = (struct network){
        store, vault, sandboxes, {instance, publish_everything, receive, network}, json_object()};
    *ret_network = network;
    int r = channel_start(&network->channel, err);
    return r < 0 ? r : publish_watch_ceilings(network, err);
}

static struct network_plan *plan_new(const struct team *team)
{
    struct network_plan *plan = xcalloc(1, sizeof *plan);

    memcpy(plan->team_id, team->id, sizeof plan->team_id);
    return plan;
}

/* Derives the rest of a plan from its request. */
static int plan_complete(struct network *network, struct network_plan *plan, struct error *err)
{
    int r = request_check(plan->request, network->vault, plan->team_id, &plan->policy, err);
    if (r < 0 || !policy_intercepts_any(plan->policy))
        return r;

    WITH_LOCK(&network->channel.lock);
    r = channel_await(&network->channel, err);
    if (r >= 0)
        plan->ca_bundle = xstrdup(network->channel.authority);
    return r;
}

int network_plan(struct network *network, const struct team *team, const json_t *body,
                 const json_t *description, const json_t *brokered, struct network_plan **ret_plan,
                 struct error *err)
{
    _auto_network_plan_ struct network_plan *plan = plan_new(team);

    if (request_from_create(team, body, description, brokered, &plan->request, err) < 0 ||
        plan_complete(network, plan, err) < 0)
        return err->code;
    *ret_plan = take_ptr(&plan);
    return 0;
}

const char *network_plan_ca_bundle(const struct network_plan *plan)
{
    return plan->ca_bundle;
}

void network_plan_free(struct network_plan **plan)
{
    if (!*plan)
        return;
    json_decref((*plan)->request);
    policy_release(&(*plan)->policy);
    free((*plan)->ca_bundle);
    free(take_ptr(plan));
}

int network_attach(struct network *network, const struct network_plan *plan, const char *id,
                   struct error *err)
{
    _auto_buffer_ struct buffer sealed = BUFFER(LINK_MESSAGE_MAX + VAULT_OVERHEAD);

    if (saved_seal(network, plan->team_id, plan->request, id, &sealed, err) < 0)
        return err->code;

    WITH_LOCK(&network->channel.lock);
    if (store_run(network->store,
                  "INSERT INTO sandbox_networks (sandbox_id, team_id, request) VALUES ($1, $2, $3)",
                  STORE_ARGS(STORE_TEXT(id), STORE_TEXT(plan->team_id),
                             STORE_BLOB(sealed.data, sealed.len)),
                  err) < 0)
        return err->code;
    /* A secret may have changed since the plan was made, and that refresh did not see this row. */
    if (plan->ca_bundle)
        publish_saved(network, id, plan->team_id);
    else
        publish_document(network, id, plan->team_id, plan->policy->document);
    return 0;
}

void network_detach(struct network *network, const char *id)
{
    WITH_LOCK(&network->channel.lock);
    struct error err;

    if (store_run(network->store,
                  "UPDATE sandbox_networks SET request = NULL WHERE sandbox_id = $1",
                  STORE_ARGS(STORE_TEXT(id)), &err) < 0)
        log_error("forget the network policy of %s: %s", id, err.message);
    publish_removal(network, id);
}

int network_describe(struct network *network, const char *id, json_t *detail, struct error *err)
{
    _auto_json_ json_t *request = NULL;

    int r = saved_load(network, id, &request, err);
    if (r >= 0)
        request_describe(request, detail);
    return r == -ESRCH ? 0 : r;
}

static int install_ca_bundle(struct network *network, const struct sandbox *sandbox,
                             const char *ca_bundle, struct error *err)
{
    static const struct http_field fields[] = {
        {{"E2b-Sandbox-Port", 16}, {"49983", 5}},
    };
    _auto_json_ json_t *body = json_pack("{ss}", "caBundle", ca_bundle);
    _auto_free_ char *text = json_to_text(body);
    _auto_buffer_ struct buffer reply = BUFFER(4 * KIB);
    struct http_request request = {"POST", "/init", NULL, fields, 1, slice_of(text)};
    int64_t deadline = deadline_in(GUEST_TIMEOUT_MS);
    int fd;

    if (sandbox_connect_guest(network->sandboxes, sandbox, deadline, &fd, err) < 0)
        return err->code;
    _auto_stream_ struct stream guest = stream_of(fd);
    int status = http_call(&guest, &request, &reply, deadline, err);
    if (status >= 0 && status != 204)
        return fail(err, -EIO, "the sandbox did not take the certificate for header rules");
    return status;
}

int network_update(struct network *network, const struct team *team, const struct sandbox *sandbox,
                   const json_t *body, struct error *err)
{
    _auto_buffer_ struct buffer sealed = BUFFER(LINK_MESSAGE_MAX + VAULT_OVERHEAD);
    _auto_network_plan_ struct network_plan *plan = plan_new(team);

    if (saved_load(network, sandbox->id, &plan->request, err) < 0)
        return err->code;
    request_update(plan->request, team, body);
    if (plan_complete(network, plan, err) < 0 ||
        receipt_note_secrets(network->store, sandbox->id, NULL, body, err) < 0 ||
        saved_seal(network, plan->team_id, plan->request, sandbox->id, &sealed, err) < 0)
        return err->code;
    /* A guest that does not cooperate must not be able to hold off a narrower policy. */
    if (plan->ca_bundle && install_ca_bundle(network, sandbox, plan->ca_bundle, err) < 0)
        sandbox_log(network->sandboxes, sandbox->id, "error", "network: %s", err->message);

    WITH_LOCK(&network->channel.lock);
    int r =
        store_run(network->store,
                  "UPDATE sandbox_networks SET request = $2"
                  " WHERE sandbox_id = $1 AND request IS NOT NULL",
                  STORE_ARGS(STORE_TEXT(sandbox->id), STORE_BLOB(sealed.data, sealed.len)), err);
    if (r <= 0)
        return r < 0 ? r : fail(err, -ESRCH, "sandbox %s is not running", sandbox->id);
    publish_saved(network, sandbox->id, team->id);
    return publish_await_effect(network, err);
}

void network_refresh_secrets(struct network *network, const char *team_id)
{
    WITH_LOCK(&network->channel.lock);
    struct error err;

    int r = publish_team(network, team_id, &err);
    if (r < 0 || (r > 0 && publish_await_effect(network, &err) < 0))
        log_error("pass a changed secret on to running sandboxes: %s", err.message);
}

static int ask_for_record(struct network *network, const char *id, json_t **ret_reply,
                          struct error *err)
{
    WITH_LOCK(&network->channel.lock);

    int r = channel_await(&network->channel, err);
    if (r >= 0)
        r = channel_call(&network->channel, json_pack("{ss ss}", "type", "record", "id", id),
                         ret_reply, err);
    return r == -ENOTCONN ? fail(err, -EBUSY, "egress is restarting; try again") : r;
}

int network_record(struct network *network, const char *id, json_t **ret_record, struct error *err)
{
    _auto_rows_ struct store_rows rows = {0};
    _auto_json_ json_t *reply = NULL;

    if (ask_for_record(network, id, &reply, err) < 0)
        return err->code;

    /* If egress has let go of the sandbox, its last record came before this reply. */
    int r = store_query(network->store,
                        "SELECT record FROM sandbox_networks"
                        " WHERE sandbox_id = $1 AND request IS NULL AND record IS NOT NULL",
                        STORE_ARGS(STORE_TEXT(id)), &rows, err);
    if (r != 0)
        return r < 0 ? r : json_parse_object(store_row(&rows, 0)->bytes, ret_record, err);
    *ret_record = json_incref(json_field(reply, "record"));
    return 0;
}
