#include "egress/dial.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/fd.h"
#include "egress/bridge.h"
#include "egress/socks.h"
#include "http/client.h"
#include "network/guard.h"

/* For an address that is not the last one to try. */
#define ATTEMPT_MS 3000

/* The places that one destination stands for. */
struct candidates {
    size_t count;
    struct destination items[RESOLUTION_MAX];
};

typedef const char *judge_function(const struct flow *flow, const struct destination *candidate);

static const char *judge_nothing(const struct flow *flow, const struct destination *candidate)
{
    (void)flow;
    (void)candidate;
    return NULL;
}

static const char *judge_address(const struct flow *flow, const struct destination *candidate)
{
    if (!candidate->has_address)
        return NULL;
    return guard_refusal(&flow->gate->service->allowed_ranges, flow->policy, candidate);
}

static const char *judge_fully(const struct flow *flow, const struct destination *candidate)
{
    return policy_refusal(flow->policy, candidate) ?: judge_address(flow, candidate);
}

static bool upstream_serves_name(const struct service *service, const char *name)
{
    struct destination destination = {0};

    slice_copy(slice_of(name), destination.name, sizeof destination.name);
    return upstream_serves(&service->upstream, &destination);
}

bool dial_is_proxied(const struct service *service, const struct policy *policy, const char *name)
{
    return policy->has_proxy || upstream_serves_name(service, name);
}

/* A proxy picks among a name's addresses by itself, so behind one they must all pass. */
static int find_candidates(struct flow *flow, const struct destination *destination, bool proxied,
                           judge_function *judge, struct candidates *found, struct error *err)
{
    struct resolution resolution = {1, {destination->address}};
    const char *refusal = NULL;

    if (destination->name[0] &&
        names_resolve(&flow->gate->names, destination->name, proxied, &resolution, err) < 0)
        return err->code;

    found->count = 0;
    for (size_t i = 0; i < resolution.count; i++) {
        struct destination candidate = *destination;
        candidate.has_address = !resolution.is_stand_in;
        candidate.address = resolution.addresses[i];

        const char *objection = judge(flow, &candidate);
        if (objection) {
            refusal = objection;
            continue;
        }
        /* The one that the sandbox chose goes first. */
        size_t place = address_equal(candidate.address, flow->asked.address) ? 0 : found->count;
        found->items[found->count++] = found->items[0];
        found->items[place] = candidate;
    }
    if (found->count == 0 || (refusal && proxied))
        return fail(err, -EPERM, "%s", refusal ?: "it has no address");
    return 0;
}

/* Moves the candidate that answered to the front. */
static int connect_first(struct candidates *candidates, int64_t deadline, struct stream *ret_stream,
                         struct error *err)
{
    int r = -EHOSTUNREACH;

    for (size_t i = 0; r < 0 && i < candidates->count; i++) {
        union socket_address peer;
        socklen_t size =
            address_to_socket(candidates->items[i].address, candidates->items[i].port, &peer);
        int64_t limit = i + 1 < candidates->count ? deadline_in(ATTEMPT_MS) : deadline;

        int fd = socket(peer.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
        r = fd < 0 ? -errno
                   : stream_connect_tcp(fd, &peer.any, size, MIN(limit, deadline), ret_stream);
        if (r >= 0)
            candidates->items[0] = candidates->items[i];
    }
    return r < 0 ? fail_code(err, r == -EPERM ? -EACCES : r, "connect") : 0;
}

/* Connects flow->server to one of the candidates, through the operator's proxy if that applies. */
static int reach(struct flow *flow, struct candidates *candidates, bool plain_http,
                 int64_t deadline, struct error *err)
{
    const struct upstream *upstream = &flow->gate->service->upstream;
    struct candidates proxies = {0};

    if (!upstream_serves(upstream, &candidates->items[0]))
        return connect_first(candidates, deadline, &flow->server, err);

    if (find_candidates(flow, &upstream->server, false, judge_nothing, &proxies, err) < 0 ||
        connect_first(&proxies, deadline, &flow->server, err) < 0)
        return fail_context(err, "the upstream proxy");
    flow->through_http_proxy = plain_http;
    if (plain_http)
        return 0;
    return upstream_tunnel(upstream, &flow->server, &candidates->items[0], deadline, err);
}

/* The client chose this proxy, so its address is guarded like any other. */
static int reach_by_socks(struct flow *flow, const struct destination *destination,
                          int64_t deadline, struct error *err)
{
    const struct service *service = flow->gate->service;
    const struct socks_proxy *proxy = &flow->policy->proxy;
    bool proxied = upstream_serves(&service->upstream, &proxy->server);
    struct candidates proxies = {0};
    char host[HOSTNAME_SIZE];

    destination_host(&proxy->server, host);
    if (find_candidates(flow, &proxy->server, proxied, judge_address, &proxies, err) < 0 ||
        reach(flow, &proxies, false, deadline, err) < 0 ||
        (proxy->uses_tls &&
         authority_connect(&service->authority, &flow->server, proxy->server_name ?: host,
                           proxy->ca_pem, deadline, err) < 0))
        return fail_context(err, "egressProxy");

    int r = socks_tunnel(proxy, &flow->server, destination, deadline, err);
    if (r < 0 || !proxy->uses_tls || !flow->is_intercepted)
        return r;
    return bridge_start(&flow->server, FLOW_IDLE_MS, &flow->bridge, err);
}

int dial(struct flow *flow, const struct destination *destination, bool plain_http,
         struct error *err)
{
    const struct policy *policy = flow->policy;
    bool proxied = dial_is_proxied(flow->gate->service, policy, destination->name);
    int64_t deadline = deadline_in(DIAL_TIMEOUT_MS);
    struct candidates candidates = {0};

    /* Resolving a name sends it out, so the policy in force must allow that much already. */
    _auto_policy_ struct policy *current = gate_policy(flow->gate);
    const char *refusal =
        destination->name[0] ? policy_lookup_refusal(current, destination->name) : NULL;
    if (refusal)
        return fail(err, -EPERM, "%s", refusal);
    if (find_candidates(flow, destination, proxied, judge_fully, &candidates, err) < 0)
        return err->code;

    int r = policy->has_proxy ? reach_by_socks(flow, destination, deadline, err)
                              : reach(flow, &candidates, plain_http, deadline, err);
    if (r >= 0)
        r = gate_admit(flow, &candidates.items[0], err);
    if (r < 0)
        hang_up(flow);
    return r;
}

void hang_up(struct flow *flow)
{
    gate_dismiss(flow);
    stream_close(&flow->server);
    bridge_stop(&flow->bridge);
    flow->through_http_proxy = false;
}
