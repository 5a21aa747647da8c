#include "api/forwarding.h"

#include <errno.h>

#include "api/node.h"
#include "api/proxy_access.h"
#include "api/volume_content.h"
#include "base/clock.h"
#include "base/log.h"

/* For an owner's gateway to restart. */
#define PATIENCE_MS 10000
#define RETRY_MS 50

static bool is_local(const struct api_call *services, const struct http_exchange *exchange,
                     const struct proxy_route *route)
{
    _auto_sandbox_ struct sandbox *sandbox = NULL;

    if (route->kind == ROUTE_BY_SIGNATURE)
        sandbox = proxy_find_signer(services->sandboxes, &exchange->request.head);
    else if (route->kind != ROUTE_CONTROL_PLANE)
        sandbox = sandbox_find(services->sandboxes, slice_of(route->id));
    return sandbox != NULL;
}

/* Returns 1 and a node, or 0 for this one. What a dead node owned is answered for by any. */
static int choose(const struct api_call *services, struct destination *destination,
                  bool *ret_is_owner, struct node *node, struct error *err)
{
    struct cluster *cluster = services->cluster;

    if (*destination->id) {
        int r = cluster_owner(cluster, destination->kind, destination->id, node, err);

        *ret_is_owner = r <= 0 || node->state != NODE_DEAD;
        if (*ret_is_owner)
            return r;
        destination_for_heir(services->store, destination);
    }
    *ret_is_owner = false;
    return destination->is_placed ? cluster_place(cluster, &destination->placement, node, err) : 0;
}

static int forward(const struct api_call *services, struct http_exchange *exchange,
                   struct destination *destination, struct error *err)
{
    _auto_buffer_ struct buffer unreachable = BUFFER(KIB);

    for (int64_t deadline = deadline_in(PATIENCE_MS);; clock_sleep_ms(RETRY_MS)) {
        struct node node;
        bool is_owner;

        destination->placement.unreachable = buffer_text(&unreachable);
        int r = choose(services, destination, &is_owner, &node, err);
        if (r > 0)
            r = cluster_forward(services->cluster, &node, exchange, err) ?: 1;
        if (r != -EHOSTUNREACH)
            return r;
        if (clock_now_ms() >= deadline || http_client_gone(exchange))
            return err->code = -EAGAIN;
        if (!is_owner)
            buffer_printf(&unreachable, "%s ", node.id);
    }
}

bool forward_if_remote(const struct api_call *services, struct http_exchange *exchange,
                       const struct proxy_route *route, struct portion *seat)
{
    struct http_head *head = &exchange->request.head;
    struct destination destination = {0};
    struct error err;
    int r = 0;

    if (!services->cluster || cluster_serves_peer() || is_local(services, exchange, route))
        return false;

    if (route->kind == ROUTE_BY_SIGNATURE) {
        destination.kind = OWNED_NODE;
        peers_find_signer(services, head, destination.id);
    } else {
        r = destination_find(services, exchange, route, seat, &destination, &err);
    }
    /* Both nodes then log one id. A sandbox gets the request as it was sent. */
    if (route->kind == ROUTE_CONTROL_PLANE)
        http_head_set(head, "X-Request-Id", slice_of(log_request()));

    r = r ?: forward(services, exchange, &destination, &err);
    portion_release(seat); /* a handler here takes its own */
    if (r >= 0 || exchange->progress != RESPONSE_NONE)
        return r != 0;
    if (slice_starts_with(head->path, VOLUME_CONTENT_PREFIX))
        http_respond_named_error(exchange, api_status_of(r), err.message);
    else
        api_respond_failure(exchange, &err);
    return true;
}
