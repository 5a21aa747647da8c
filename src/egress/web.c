#include "egress/web.h"

#include <errno.h>
#include <string.h>

#include "base/clock.h"
#include "egress/broker.h"
#include "egress/dial.h"
#include "http/relay.h"
#include "http/server.h"

struct visit {
    struct flow *flow;
    const struct destination *destination;
};

/* A server that hosts many names would otherwise hand the request to any of them. */
static int check_host(const struct visit *visit, struct http_head *head, struct error *err)
{
    char expected[HOSTNAME_SIZE], found[HOSTNAME_SIZE];
    struct destination host;

    if (!destination_parse(http_head_get(head, "Host"), &host) ||
        strcmp(destination_host(&host, found), destination_host(visit->destination, expected)) != 0)
        return fail(err, -EPERM, "a request's Host header names another host");

    /* After an upgrade to HTTP/2, later requests would go unread. */
    if (!slice_is_nocase(http_head_get(head, "Upgrade"), "websocket"))
        head->upgrades = false;
    return 0;
}

static int connect_server(const struct visit *visit, struct error *err)
{
    struct flow *flow = visit->flow;

    if (flow->server.fd >= 0 && !stream_peer_gone(&flow->server))
        return 0;
    hang_up(flow);

    int r = dial(flow, visit->destination, !flow->is_intercepted, err);
    if (r < 0 || !flow->is_intercepted)
        return r;
    return authority_connect(&flow->gate->service->authority, &flow->server,
                             visit->destination->name, NULL, deadline_in(DIAL_TIMEOUT_MS), err);
}

/* `url` receives the new target. */
static int address_to_proxy(const struct visit *visit, struct http_head *head, struct buffer *url,
                            struct error *err)
{
    const char *authorization = visit->flow->gate->service->upstream.authorization;
    char host[DESTINATION_TEXT_SIZE];

    /* A proxy that answers TRACE would show our password. */
    if (slice_is_nocase(head->method, "TRACE") || !slice_starts_with(head->target, "/"))
        return fail(err, -EPERM, "TRACE and OPTIONS * do not go through the upstream proxy");
    if (!buffer_printf(url, "http://%s%.*s", destination_format(visit->destination, host),
                       SLICE_ARG(head->target)) ||
        (authorization && !http_head_set(head, "Proxy-Authorization", slice_of(authorization))))
        return fail(err, -EMSGSIZE, "the request is too large for the upstream proxy");
    head->target = buffer_slice(url);
    return 0;
}

/* The slices point into the relay's own copy of the head. */
static void mask_head(struct http_head *head, void *mask)
{
    mask_in_place(mask, (char *)head->reason.ptr, head->reason.len);
    for (size_t i = 0; i < head->field_count; i++) {
        mask_in_place(mask, (char *)head->fields[i].name.ptr, head->fields[i].name.len);
        mask_in_place(mask, (char *)head->fields[i].value.ptr, head->fields[i].value.len);
    }
}

static void mask_body(struct slice piece, struct buffer *out, void *mask)
{
    mask_stream(mask, piece, out);
}

static int forward(const struct visit *visit, struct http_exchange *exchange, struct error *err)
{
    struct flow *flow = visit->flow;
    struct http_head *head = &exchange->request.head;
    struct http_relay relay = {.upstream = &flow->server, .idle_ms = FLOW_IDLE_MS};
    _auto_buffer_ struct buffer url = BUFFER(2 * HTTP_HEAD_MAX);
    _auto_brokering_ struct brokering brokering = {0};

    if (check_host(visit, head, err) < 0 || connect_server(visit, err) < 0 ||
        (flow->through_http_proxy && address_to_proxy(visit, head, &url, err) < 0))
        return err->code;

    /* The one in force, so that an open connection follows a changed rule or secret. */
    _auto_policy_ struct policy *policy = gate_policy(flow->gate);
    if (flow->is_intercepted &&
        broker_request(policy, visit->destination->name, head, &brokering, err) < 0)
        return err->code;
    if (brokering.mask.count > 0) {
        relay.edit_response = mask_head;
        relay.filter_response = mask_body;
        relay.context = &brokering.mask;
    }

    /* A server that breaks off shows as just that, and the client knows whether to try again. */
    if (http_relay(exchange, &relay, err) < 0)
        http_abort(exchange);
    if (!relay.upstream_reusable)
        hang_up(flow);
    return 0;
}

static void handle(struct http_exchange *exchange, void *context)
{
    const struct visit *visit = context;
    struct error err;

    if (forward(visit, exchange, &err) >= 0)
        return;
    gate_report(visit->flow->gate, &visit->flow->label, &err);
    hang_up(visit->flow);
    if (err.code == -EPERM || !visit->flow->is_intercepted)
        http_abort(exchange);
    else
        http_respond_error(exchange, 502, "Areia's egress: %s", err.message);
}

static int intercept(struct stream *stream, int64_t deadline, void *context)
{
    const struct visit *visit = context;
    struct gate *gate = visit->flow->gate;
    struct error err;

    int r = authority_accept(&gate->service->authority, stream, visit->destination->name, deadline,
                             &err);
    if (r < 0) {
        fail_context(&err, "the program may not trust the sandbox's CA bundle");
        gate_report(gate, &visit->flow->label, &err);
    }
    return r;
}

void web_serve(struct flow *flow, const struct destination *destination)
{
    struct visit visit = {flow, destination};
    const struct http_service service = {
        .handle = handle,
        .prepare = flow->is_intercepted ? intercept : NULL,
        .context = &visit,
    };

    http_serve_stream(&flow->client, &service);
}
