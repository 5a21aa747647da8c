#include "sandbox/network.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/thread.h"
#include "sandbox/boot.h"
#include "sandbox/network/publish.h"
#include "sandbox/network/request.h"
#include "sandbox/network/saved.h"
#include "sandbox/network/tally.h"
#include "sandbox/receipt.h"
#include "sandbox/retry.h"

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
    if (id && link_message_is(message, "failed"))
        publish_later(id);
    if (id && link_message_is(message, "ended") && json_is_object(record) &&
        tally_store(network->store, id, record, &err) < 0)
        log_error("store the network record of %s: %s", id, err.message);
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

/* Leaves `ret_ca_bundle` alone if the policy intercepts nothing. */
static int find_authority(struct network *network, const struct policy *policy,
                          char **ret_ca_bundle, struct error *err)
{
    if (!policy_intercepts_any(policy))
        return 0;

    WITH_LOCK(&network->channel.lock);
    int r = channel_await(&network->channel, err);
    if (r >= 0)
        *ret_ca_bundle = xstrdup(network->channel.authority);
    return r;
}

/* Derives the rest of a plan from its request. */
static int plan_complete(struct network *network, struct network_plan *plan, struct error *err)
{
    int r = request_check(plan->request, network->vault, plan->team_id, &plan->policy, err);
    return r < 0 ? r : find_authority(network, plan->policy, &plan->ca_bundle, err);
}

/* Its request was accepted earlier, and a secret that has gone since is left out. */
int network_plan_inherit(struct network *network, const struct team *team, const char *id,
                         struct network_plan **ret_plan, struct error *err)
{
    _auto_network_plan_ struct network_plan *plan = plan_new(team);

    if (saved_load(network, id, &plan->request, err) < 0)
        return err->code;
    _auto_json_ json_t *document = request_resolve(plan->request, network->vault, team->id);
    if (policy_parse(document, &plan->policy, err) < 0 ||
        find_authority(network, plan->policy, &plan->ca_bundle, err) < 0)
        return err->code;
    *ret_plan = take_ptr(&plan);
    return 0;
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

static int detach(struct network *network, const char *id, struct error *err)
{
    WITH_LOCK(&network->channel.lock);

    publish_removal(network, id);
    return store_run(network->store,
                     "UPDATE sandbox_networks SET request = NULL WHERE sandbox_id = $1",
                     STORE_ARGS(STORE_TEXT(id)), err);
}

static int detach_again(struct sandboxes *all, const char *id, int64_t unused, struct error *err)
{
    (void)unused;
    return detach(sandboxes_network(all), id, err);
}

void network_detach(struct network *network, const char *id)
{
    struct error err;

    if (detach(network, id, &err) < 0)
        retry_later(detach_again, id, 0);
}

static int set_suspended(struct network *network, const char *id, bool suspended, struct error *err)
{
    publish_removal(network, id);
    return store_run(network->store,
                     "UPDATE sandbox_networks SET suspended = $2 WHERE sandbox_id = $1",
                     STORE_ARGS(STORE_TEXT(id), STORE_INT(suspended)), err);
}

void network_suspend(struct network *network, const char *id)
{
    WITH_LOCK(&network->channel.lock);
    struct error err;

    if (set_suspended(network, id, true, &err) < 0)
        log_error("suspend the network of %s: %s", id, err.message);
}

int network_resume(struct network *network, const struct sandbox *sandbox, char **ret_ca_bundle,
                   struct error *err)
{
    _auto_network_plan_ struct network_plan *plan = NULL;
    struct team team;

    if (team_load(network->store, sandbox->team_id, &team, err) < 0 ||
        network_plan_inherit(network, &team, sandbox->id, &plan, err) < 0)
        return err->code;

    WITH_LOCK(&network->channel.lock);
    if (set_suspended(network, sandbox->id, false, err) < 0)
        return err->code;
    publish_saved(network, sandbox->id, team.id);
    *ret_ca_bundle = take_ptr(&plan->ca_bundle);
    return 0;
}

int network_describe(struct network *network, const char *id, json_t *detail, struct error *err)
{
    _auto_json_ json_t *request = NULL;

    int r = saved_load(network, id, &request, err);
    if (r >= 0)
        request_describe(request, detail);
    return r == -ESRCH ? 0 : r;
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
    if (guest_revise(network->sandboxes, sandbox, &(struct boot){.ca_bundle = plan->ca_bundle},
                     err) < 0)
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
    _auto_json_ json_t *reply = NULL;

    if (ask_for_record(network, id, &reply, err) < 0)
        return err->code;

    /* If egress has let go of the sandbox, its last record came before this reply. */
    return tally_load(network->store, id, json_field(reply, "record"), ret_record, err);
}
