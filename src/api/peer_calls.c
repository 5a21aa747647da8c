/* The few requests that concern more than one node. */
#include <errno.h>
#include <string.h>

#include "api/node.h"
#include "api/proxy_access.h"
#include "base/clock.h"
#include "base/log.h"
#include "sandbox/network.h"

#define SIGNER_PATH CLUSTER_PATH "signer"
#define SECRETS_PATH CLUSTER_PATH "secrets/"
#define PATIENCE_MS 5000

static int require_peer(struct error *err)
{
    return cluster_serves_peer() ? 0 : fail(err, -ENOENT, "there is no such route");
}

static int own_signer(struct api_call *call, struct error *err)
{
    if (require_peer(err) < 0)
        return err->code;

    _auto_sandbox_ struct sandbox *signer =
        proxy_find_signer(call->sandboxes, &call->exchange->request.head);
    return signer ? 0 : fail(err, -ESRCH, "no sandbox here signed that");
}

static int refresh_secrets(struct api_call *call, struct error *err)
{
    if (require_peer(err) < 0)
        return err->code;
    network_refresh_secrets(call->network, call->arguments[0]);
    return 0;
}

/* A signature covers whether it reads or writes, so the method stays. */
const struct api_route peer_routes[] = {
    {"GET", SIGNER_PATH, 204, own_signer, .checks_caller = true},
    {"POST", SIGNER_PATH, 204, own_signer, .checks_caller = true},
    {"POST", SECRETS_PATH "{}", 204, refresh_secrets, .checks_caller = true},
    {0},
};

/* Asks each node that may have running or paused sandboxes, until one answers with `enough`. */
static void ask_around(const struct api_call *call, const struct http_request *request, int enough,
                       char ret_node_id[static NODE_ID_SIZE])
{
    _auto_free_ struct node *nodes = NULL;
    struct error ignored;

    int count = nodes_list(call->store, &nodes, &ignored);
    for (int i = 0; i < count; i++) {
        _auto_buffer_ struct buffer body = BUFFER(4 * KIB);

        if (!cluster_is_self(call->cluster, &nodes[i]) && node_is_responsive(&nodes[i]) &&
            cluster_call(call->cluster, &nodes[i], request, &body, deadline_in(PATIENCE_MS),
                         &ignored) == enough) {
            memcpy(ret_node_id, nodes[i].id, NODE_ID_SIZE);
            return;
        }
    }
}

void peers_find_signer(const struct api_call *services, const struct http_head *head,
                       char ret_node_id[static NODE_ID_SIZE])
{
    _auto_free_ char *target = xasprintf(SIGNER_PATH "?%.*s", SLICE_ARG(head->query));
    const struct http_request request = {slice_is(head->method, "POST") ? "POST" : "GET", target};

    ask_around(services, &request, 204, ret_node_id);
}

void peers_refresh_secrets(const struct api_call *call)
{
    _auto_free_ char *target = xasprintf(SECRETS_PATH "%s", call->team.id);
    char unused[NODE_ID_SIZE];
    struct error err;

    if (!call->cluster)
        return;
    if (store_run(call->store, "UPDATE teams SET secret_changes = secret_changes + 1 WHERE id = $1",
                  STORE_ARGS(STORE_TEXT(call->team.id)), &err) < 0)
        log_error("note a changed secret for the other nodes: %s", err.message);
    ask_around(call, &(struct http_request){"POST", target}, 0, unused);
}

static void add_metrics_of(const struct api_call *call, const struct node *node, json_t *latest)
{
    const struct http_head *head = &call->exchange->request.head;
    _auto_free_ char *target = slice_dup(head->target);
    _auto_buffer_ struct buffer body = BUFFER(MIB);
    _auto_json_ json_t *answer = NULL;
    struct error ignored; /* as for a sandbox that has no sample yet */

    const struct http_request request = {"GET", target, .fields = head->fields,
                                         .field_count = head->field_count};
    if (cluster_call(call->cluster, node, &request, &body, deadline_in(PATIENCE_MS), &ignored) ==
            200 &&
        json_parse_object(buffer_slice(&body), &answer, &ignored) == 0)
        json_object_update(latest, json_field(answer, "sandboxes"));
}

void peers_add_metrics(const struct api_call *call, struct slice ids, json_t *latest)
{
    _auto_json_ json_t *asked = json_object();

    if (!call->cluster || cluster_serves_peer())
        return;
    http_head_remove(&call->exchange->request.head, "Host");
    http_head_remove(&call->exchange->request.head, "Content-Length");
    http_head_remove(&call->exchange->request.head, "Transfer-Encoding");

    for (struct slice field; slice_take_field(&ids, ',', &field);) {
        _auto_free_ char *id = slice_dup(field);
        struct error ignored;
        struct node owner;

        if (cluster_owner(call->cluster, OWNED_SANDBOX, id, &owner, &ignored) > 0 &&
            node_is_responsive(&owner) && !json_field(asked, owner.id)) {
            json_object_set_new(asked, owner.id, json_true());
            add_metrics_of(call, &owner, latest);
        }
    }
}
