#include "sandbox/network.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/log.h"
#include "base/thread.h"
#include "http/client.h"
#include "sandbox/network/channel.h"
#include "sandbox/network/request.h"

#define PURPOSE_SIZE (sizeof "network/" + SANDBOX_ID_SIZE)
#define GUEST_TIMEOUT_MS 10000

struct network {
    struct store *store;
    struct vault *vault;
    struct sandboxes *sandboxes;
    struct channel channel;
};

struct network_plan {
    char team_id[TEAM_ID_SIZE];
    json_t *request;
    struct policy *policy;
    char *ca_bundle;
};

static char *purpose_of(const char *id, char purpose[static PURPOSE_SIZE])
{
    (void)snprintf(purpose, PURPOSE_SIZE, "network/%s", id);
    return purpose;
}

/* A request is sealed because header rules and proxies may hold credentials as plain text. */
static int seal_request(struct network *network, const struct network_plan *plan, const char *id,
                        struct buffer *sealed, struct error *err)
{
    _auto_wipe_buffer_ struct buffer text = BUFFER(LINK_MESSAGE_MAX);
    char purpose[PURPOSE_SIZE];

    json_append(&text, plan->request);
    return vault_seal(network->vault, plan->team_id, purpose_of(id, purpose), buffer_slice(&text),
                      sealed, err);
}

/* -ESRCH unless the sandbox is attached. */
static int load_request(struct network *network, const char *id, json_t **ret_request,
                        struct error *err)
{
    _auto_wipe_buffer_ struct buffer text = BUFFER(LINK_MESSAGE_MAX);
    _auto_rows_ struct store_rows rows = {0};
    _auto_json_ json_t *request = NULL;
    char purpose[PURPOSE_SIZE];

    int r = store_query(network->store,
                        "SELECT team_id, request FROM sandbox_networks"
                        " WHERE sandbox_id = $1 AND request IS NOT NULL",
                        STORE_ARGS(STORE_TEXT(id)), &rows, err);
    if (r <= 0)
        return r < 0 ? r : fail(err, -ESRCH, "sandbox %s is not running", id);

    const struct store_value *row = store_row(&rows, 0);
    if (vault_unseal(network->vault, row[0].bytes.ptr, purpose_of(id, purpose), row[1].bytes, &text,
                     err) < 0 ||
        json_parse_object(buffer_slice(&text), &request, err) < 0)
        return err->code;
    if (json_integer_value(json_field(request, "version")) != REQUEST_VERSION)
        return fail(err, -EPROTO, "the network policy of %s is from a newer version", id);
    *ret_request = take_ptr(&request);
    return 0;
}

static json_t *set_message(const char *id, json_t *document)
{
    return json_pack("{ss ss sO}", "type", "set", "id", id, "policy", document);
}

static json_t *message_about(const char *type, const char *id)
{
    return json_pack("{ss ss}", "type", type, "id", id);
}

/* A sandbox whose policy cannot be sent loses its network, and the others keep theirs. */
static void resend(struct network *network, const char *id, const char *team_id)
{
    _auto_json_ json_t *request = NULL;
    struct error err;

    if (load_request(network, id, &request, &err) >= 0) {
        _auto_json_ json_t *document = request_resolve(request, network->vault, team_id);
        _auto_json_ json_t *message = set_message(id, document);
        if (json_dumpb(message, NULL, 0, JSON_COMPACT) < LINK_MESSAGE_MAX) {
            channel_send(&network->channel, take_ptr(&message));
            return;
        }
        fail(&err, -EFBIG, "its secrets have grown too large");
    }
    log_error("sandbox %s has no network: %s", id, err.message);
    channel_send(&network->channel, message_about("remove", id));
}

/* For one team, or with "" for all. */
static int resend_all(struct network *network, const char *team_id, struct error *err)
{
    _auto_rows_ struct store_rows rows = {0};

    int r = store_query(network->store,
                        "SELECT sandbox_id, team_id FROM sandbox_networks"
                        " WHERE request IS NOT NULL AND ($1 = '' OR team_id = $1)",
                        STORE_ARGS(STORE_TEXT(team_id)), &rows, err);
    for (size_t i = 0; i < rows.count; i++)
        resend(network, store_row(&rows, i)[0].bytes.ptr, store_row(&rows, i)[1].bytes.ptr);
    return r;
}

static int synchronize(void *context, struct error *err)
{
    struct network *network = context;

    int r = resend_all(network, "", err);
    if (r >= 0)
        channel_send(&network->channel, json_pack("{ss}", "type", "sweep"));
    return r;
}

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
    _auto_free_ struct network *network = xcalloc(1, sizeof *network);

    *network = (struct network){store, vault, sandboxes, {instance, synchronize, receive, network}};
    if (channel_start(&network->channel, err) < 0)
        return err->code;
    *ret_network = take_ptr(&network);
    return 0;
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

    if (seal_request(network, plan, id, &sealed, err) < 0)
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
        resend(network, id, plan->team_id);
    else
        channel_send(&network->channel, set_message(id, plan->policy->document));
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
    channel_send(&network->channel, message_about("remove", id));
}

int network_describe(struct network *network, const char *id, json_t *detail, struct error *err)
{
    _auto_json_ json_t *request = NULL;

    int r = load_request(network, id, &request, err);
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

/* Once egress has answered, or has gone and taken every connection with it, all that was sent
 * before is in force. */
static int await_effect(struct network *network, struct error *err)
{
    _auto_json_ json_t *reply = NULL;

    int r = channel_call(&network->channel, json_object(), &reply, err);
    if (r == -ENOTCONN && (r = channel_await(&network->channel, err)) >= 0)
        r = channel_call(&network->channel, json_object(), &reply, err);
    return r;
}

int network_update(struct network *network, const struct team *team, const struct sandbox *sandbox,
                   const json_t *body, struct error *err)
{
    _auto_buffer_ struct buffer sealed = BUFFER(LINK_MESSAGE_MAX + VAULT_OVERHEAD);
    _auto_network_plan_ struct network_plan *plan = plan_new(team);

    if (load_request(network, sandbox->id, &plan->request, err) < 0)
        return err->code;
    request_update(plan->request, team, body);
    if (plan_complete(network, plan, err) < 0 ||
        seal_request(network, plan, sandbox->id, &sealed, err) < 0)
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
    resend(network, sandbox->id, team->id);
    return await_effect(network, err);
}

void network_refresh_secrets(struct network *network, const char *team_id)
{
    WITH_LOCK(&network->channel.lock);
    struct error err;

    int r = resend_all(network, team_id, &err);
    if (r < 0 || (r > 0 && await_effect(network, &err) < 0))
        log_error("pass a changed secret on to running sandboxes: %s", err.message);
}

static int ask_for_record(struct network *network, const char *id, json_t **ret_reply,
                          struct error *err)
{
    WITH_LOCK(&network->channel.lock);

    int r = channel_await(&network->channel, err);
    if (r >= 0)
        r = channel_call(&network->channel, message_about("record", id), ret_reply, err);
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
