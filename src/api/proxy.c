#include "api/proxy.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "api/origin.h"
#include "api/proxy_access.h"
#include "cluster/cluster.h"
#include "http/relay.h"
#include "sandbox/move.h"
#include "sandbox/pause.h"
#include "workspace/workspace.h"

/* A call to the guest has no such limit: a client may read a command's output much later. */
#define USER_PORT_IDLE_MS (INT64_C(3600) * 1000)

/* One request on its way into a sandbox. The edited head points into it. */
struct visit {
    const struct proxy *proxy;
    struct http_exchange *exchange;
    const struct proxy_route *route;
    struct sandbox *sandbox;
    char port[sizeof "65535"];
    struct buffer host;
    struct attachment attachment;
};

static void visit_free(struct visit *visit)
{
    sandbox_release(&visit->sandbox);
    buffer_free(&visit->host);
}

/* The SDKs match the wording of `message`. Takes over `details`, an object of further fields. */
static void respond_about(const struct visit *visit, int status, const char *message,
                          json_t *details)
{
    _auto_json_ json_t *body = json_pack("{s:s, s:s, s:i}", "sandboxId",
                                         visit->sandbox ? visit->sandbox->id : visit->route->id,
                                         "message", message, "code", status);

    json_object_update_new(body, details);
    _auto_free_ char *text = json_dumps(body, JSON_COMPACT);
    http_respond(visit->exchange, status, "application/json", slice_of(text));
}

static void respond_not_found(const struct visit *visit, enum end_cause cause)
{
    if (cause == END_NONE) {
        respond_about(visit, 502, "The sandbox was not found", json_object());
        return;
    }
    _auto_free_ char *message = xasprintf("The sandbox was not found: %s", end_cause_text(cause));
    respond_about(visit, 502, message, json_pack("{s:s}", "cause", end_cause_name(cause)));
}

static void respond_paused(const struct visit *visit, const struct error *err)
{
    _auto_free_ char *message = xasprintf("The sandbox was not found: it is paused%s%s",
                                          err ? ", and " : "", err ? err->message : "");

    respond_about(visit, 502, message, json_pack("{s:s}", "state", "paused"));
}

static void respond_about_port(const struct visit *visit, int status, const char *message)
{
    respond_about(visit, status, message, json_pack("{s:i}", "port", visit->route->port));
}

static void respond_crowded(const struct visit *visit)
{
    http_add_header(visit->exchange, "Retry-After", "1");
    respond_about_port(visit, 429, "Too many requests are open");
}

static enum end_cause end_cause_of(const struct visit *visit)
{
    return sandbox_end_cause(visit->proxy->sandboxes, slice_of(visit->sandbox->id));
}

static void respond_to_failure(const struct visit *visit, struct error *err)
{
    if (visit->exchange->request.body.state == BODY_BROKEN) {
        visit->exchange->closes = true;
        http_respond_error(visit->exchange, 400, "%s", err->message);
        return;
    }

    enum end_cause cause = end_cause_of(visit);
    if (cause == END_NONE && (visit->attachment.was_cut || sandbox_is_paused(visit->sandbox))) {
        respond_paused(visit, NULL);
    } else if (cause != END_NONE || err->code == -ESRCH || err->code == -ECANCELED) {
        respond_not_found(visit, cause);
    } else if (err->code == -EAGAIN) {
        http_add_header(visit->exchange, "Retry-After", "1");
        respond_about_port(visit, 503, err->message);
    } else if (err->code == -ECONNREFUSED) {
        respond_about_port(visit, 502, "The sandbox is running but port is not open");
    } else {
        fail_context(err, "The sandbox is running but its server gave no valid response");
        respond_about_port(visit, err->code == -ETIMEDOUT ? 504 : 502, err->message);
    }
}

static void respond_to_refusal(const struct visit *visit, const struct error *err)
{
    if (err->code == -EPERM)
        respond_about_port(visit, 403, err->message);
    else
        http_respond_error(visit->exchange, err->code == -EACCES ? 401 : 404, "%s", err->message);
}

/* The guest is hostile, so it learns no credential. */
static bool address_to_guest(struct visit *visit, struct http_head *head)
{
    /* A signature covers the user in the query, so nothing else may name one. */
    if (proxy_is_signed_url(head))
        http_head_remove(head, "Authorization");
    http_head_remove(head, ACCESS_TOKEN_HEADER);
    http_head_remove(head, "X-API-Key");
    http_head_remove(head, WORKSPACE_KEY_HEADER);
    http_head_remove(head, "Cookie");
    head->upgrades = false;
    return http_head_set(head, "E2b-Sandbox-Port", slice_of(visit->port));
}

static bool mask_host(struct visit *visit, struct http_head *head)
{
    struct slice mask = slice_of(visit->sandbox->mask_request_host);

    for (struct slice byte; mask.len > 0;) {
        if (slice_take_prefix(&mask, "${PORT}"))
            buffer_append(&visit->host, slice_of(visit->port));
        else if (slice_take(&mask, 1, &byte))
            buffer_append(&visit->host, byte);
    }
    return http_head_set(head, "X-Forwarded-Host", http_head_get(head, "Host")) &&
           http_head_set(head, "Host", buffer_slice(&visit->host));
}

static bool address_to_user_port(struct visit *visit, struct http_head *head)
{
    return (!visit->sandbox->mask_request_host[0] || mask_host(visit, head)) &&
           (!cluster_client_is_secure(visit->exchange) ||
            http_head_set(head, "X-Forwarded-Proto", SLICE("https")));
}

/* False if the head has no room for our fields. */
static bool address_request(struct visit *visit)
{
    struct http_head *head = &visit->exchange->request.head;

    (void)snprintf(visit->port, sizeof visit->port, "%u", visit->route->port);
    http_head_remove(head, "E2b-Sandbox-Id");
    http_head_remove(head, "E2b-Sandbox-Port");
    http_head_remove(head, TRAFFIC_TOKEN_HEADER);
    return proxy_is_guest_port(visit->route->port) ? address_to_guest(visit, head)
                                                   : address_to_user_port(visit, head);
}

static void confine(struct http_head *head, void *context)
{
    const struct visit *visit = context;

    origin_confine(visit->exchange, head);
}

static bool is_running(void *context)
{
    const struct visit *visit = context;
    _auto_sandbox_ struct sandbox *found =
        sandbox_find(visit->proxy->sandboxes, slice_of(visit->sandbox->id));

    return found != NULL;
}

static bool has_not_ended(void *context)
{
    const struct visit *visit = context;

    return !visit->attachment.was_cut && end_cause_of(visit) == END_NONE;
}

static int relay_over(struct visit *visit, struct upstream *upstream, struct error *err)
{
    uint16_t port = visit->route->port;
    struct http_relay relay = {
        .upstream = &upstream->stream,
        .idle_ms = proxy_is_guest_port(port) ? INT64_MAX : USER_PORT_IDLE_MS,
        .edit_response = visit->route->shares_origin ? confine : NULL,
        .still_wanted = is_running,
        .closed_in_order = has_not_ended,
        .context = visit,
    };

    int r = 0;
    if (upstream->stream.fd < 0)
        r = proxy_connect(visit->proxy, visit->sandbox, port, &upstream->stream, err);
    if (r >= 0)
        r = sandbox_attach(visit->sandbox, upstream->stream.fd, &visit->attachment, err);
    if (r >= 0)
        r = http_relay(visit->exchange, &relay, err);
    sandbox_detach(&visit->attachment);
    upstream->reusable = relay.upstream_reusable && !visit->attachment.was_cut;
    return r;
}

static bool is_repeatable(const struct http_exchange *exchange)
{
    return exchange->request.head.body_length == 0 &&
           (http_method_is(exchange, "GET") || http_method_is(exchange, "HEAD"));
}

static enum proxy_lane lane_of(const struct visit *visit)
{
    if (!proxy_is_guest_port(visit->route->port))
        return LANE_USER_PORT;
    return proxy_has_access_token(&visit->exchange->request.head, visit->sandbox) ? LANE_OWNER
                                                                                  : LANE_TOKENLESS;
}

static void forward(struct visit *visit)
{
    struct http_exchange *exchange = visit->exchange;
    struct error err;

    _auto_upstream_ struct upstream *upstream =
        proxy_pool_take(visit->proxy->pool, visit->sandbox->team_id, visit->sandbox->id,
                        visit->route->port, lane_of(visit));
    if (!upstream) {
        respond_crowded(visit);
        return;
    }
    if (!address_request(visit)) {
        http_respond_error(exchange, 431, "there are too many headers");
        return;
    }

    bool was_idle = upstream->stream.fd >= 0;
    int r = relay_over(visit, upstream, &err);
    if (r == -ENOTCONN && was_idle && !visit->attachment.was_cut && is_repeatable(exchange)) {
        stream_close(&upstream->stream);
        r = relay_over(visit, upstream, &err);
    }
    if (r < 0 && exchange->progress == RESPONSE_NONE)
        respond_to_failure(visit, &err);
}

/* SDKs ask after a sandbox's health when a stream breaks, which must not undo the pause. */
static void wake_and_forward(struct visit *visit)
{
    const struct http_head *head = &visit->exchange->request.head;
    bool only_asks = proxy_is_guest_port(visit->route->port) && slice_is(head->path, "/health");
    struct error err;

    if (only_asks && sandbox_is_paused(visit->sandbox))
        respond_paused(visit, NULL);
    else if (only_asks || sandbox_wake(visit->proxy->sandboxes, visit->sandbox, &err) >= 0)
        forward(visit);
    else if (err.code == -ESRCH)
        respond_to_failure(visit, &err);
    else
        respond_paused(visit, &err);
}

/* As on E2B, any page may call envd: what admits it is a token, which no browser adds unasked. */
static void allow_any_origin(struct http_exchange *exchange)
{
    http_add_header(exchange, "Access-Control-Allow-Origin", "*");
    http_add_header(exchange, "Access-Control-Expose-Headers", "*");
}

bool proxy_answer_preflight(struct http_exchange *exchange, const struct proxy_route *route)
{
    const struct http_head *head = &exchange->request.head;

    if (!http_method_is(exchange, "OPTIONS") ||
        !http_header(exchange, "Access-Control-Request-Method").ptr)
        return false;
    /* A preflight names the routing headers without carrying them. */
    if (route->port != SANDBOX_PORT_ENVD &&
        (route->kind != ROUTE_CONTROL_PLANE ||
         !http_head_lists(head, "Access-Control-Request-Headers", SLICE("E2b-Sandbox-Id"))))
        return false;

    allow_any_origin(exchange);
    http_add_header(exchange, "Access-Control-Allow-Methods", "GET, POST");
    http_add_header(exchange, "Access-Control-Allow-Headers", "*, Authorization");
    http_add_header(exchange, "Access-Control-Max-Age", "7200");
    http_respond(exchange, 204, NULL, SLICE(""));
    return true;
}

void proxy_serve(const struct proxy *proxy, struct http_exchange *exchange,
                 const struct proxy_route *route, struct portion *seat)
{
    const struct http_head *head = &exchange->request.head;
    bool names_sandbox = route->kind != ROUTE_BY_SIGNATURE;
    struct error err;
    _cleanup_(visit_free) struct visit visit = {
        .proxy = proxy,
        .exchange = exchange,
        .route = route,
        .sandbox = names_sandbox ? sandbox_find_or_adopt(proxy->sandboxes, slice_of(route->id))
                                 : proxy_find_signer(proxy->sandboxes, head),
        .host = BUFFER(KIB),
    };

    if (route->port == SANDBOX_PORT_ENVD && http_header(exchange, "Origin").ptr)
        allow_any_origin(exchange);

    if (!visit.sandbox && names_sandbox)
        respond_not_found(&visit, sandbox_end_cause(proxy->sandboxes, slice_of(route->id)));
    else if (!visit.sandbox)
        http_respond_error(exchange, 401, "invalid signature, or its sandbox has ended");
    else if (proxy_check_access(head, visit.sandbox, route->port, &err) < 0)
        respond_to_refusal(&visit, &err);
    else if (!portion_take(seat, visit.sandbox->team_id, 1))
        respond_crowded(&visit);
    else
        wake_and_forward(&visit);
}
