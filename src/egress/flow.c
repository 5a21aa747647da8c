/* A connection goes out by address or by name. By address, it goes where the sandbox dialled. By
 * name, it goes where we resolve that name, whatever was dialled: a false name then gains nothing.
 */
#include "egress/flow.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <string.h>

#include "base/clock.h"
#include "base/fd.h"
#include "egress/dial.h"
#include "egress/hello.h"
#include "egress/lookup.h"
#include "egress/models.h"
#include "egress/web.h"
#include "http/relay.h"
#include "network/guard.h"

/* How long a client may take to speak: when its name decides, and when it is only good to know. */
#define HELLO_NEEDED_MS 5000
#define HELLO_WANTED_MS 250

static void set_low_water(int fd, size_t count)
{
    (void)setsockopt(fd, SOL_SOCKET, SO_RCVLOWAT, &(int){(int)count}, sizeof(int));
}

/* Leaves the bytes in the socket, for the server or for our own handshake. */
static struct hello peek_hello(int fd, int64_t deadline)
{
    char bytes[HELLO_MAX];
    struct hello hello = {HELLO_INCOMPLETE};
    size_t seen = 0;

    while (hello.kind == HELLO_INCOMPLETE && seen < sizeof bytes) {
        if (seen > 0)
            set_low_water(fd, seen + 1);
        if (fd_wait(fd, POLLIN, deadline) < 0)
            break;
        ssize_t count = recv(fd, bytes, sizeof bytes, MSG_PEEK);
        if (count <= (ssize_t)seen)
            break;
        seen = (size_t)count;
        hello = hello_parse((struct slice){bytes, seen});
    }
    set_low_water(fd, 1);
    return hello;
}

/* Gives the flow the name under which the sandbox looked its address up, if it did. */
static bool label_from_lookups(struct flow *flow, const char *preferred)
{
    return names_find(&flow->gate->names, flow->asked.address, preferred, flow->label.name);
}

/* `refusal` is what the address alone would get. Returns 0 if there is no use in listening. */
static int64_t patience_ms(const struct flow *flow, const char *refusal)
{
    const struct policy *policy = flow->policy;
    bool is_web = port_is_web(flow->asked.port), is_known = flow->label.name[0];

    if (!refusal && policy_intercepts(policy, flow->label.name))
        return flow->asked.port == 443 ? HELLO_NEEDED_MS : HELLO_WANTED_MS;
    if (!refusal)
        return is_web ? HELLO_WANTED_MS : 0;
    if (!policy->denies_by_default && address_is_stand_in(flow->asked.address))
        return is_web ? HELLO_NEEDED_MS : HELLO_WANTED_MS;

    /* The lookup may have been made before egress restarted. */
    bool has_names = policy->allows_registries || json_array_size(policy->allowed_names) > 0;
    return is_known || (is_web && has_names) ? HELLO_NEEDED_MS : 0;
}

static int tunnel(struct flow *flow, const struct destination *destination, struct error *err)
{
    if (dial(flow, destination, false, err) < 0)
        return err->code;
    if (stream_tunnel(&flow->client, &flow->server, FLOW_IDLE_MS, err) < 0) {
        stream_reset_on_close(&flow->client);
        stream_reset_on_close(&flow->server);
    }
    return 0;
}

static int go_by_name(struct flow *flow, const char name[static HOSTNAME_SIZE],
                      enum hello_kind kind, struct error *err)
{
    struct destination destination = {.port = flow->asked.port};

    memcpy(destination.name, name, HOSTNAME_SIZE);
    flow->label = destination;
    if (kind != HELLO_HTTP && !flow->is_intercepted)
        return tunnel(flow, &destination, err);

    /* Refused before the handshake, where that can be told without resolving. */
    const char *refusal = policy_lookup_refusal(flow->policy, name);
    if (refusal)
        return fail(err, -EPERM, "%s", refusal);
    web_serve(flow, &destination);
    return 0;
}

static int route(struct flow *flow, struct error *err)
{
    const struct service *service = flow->gate->service;
    const struct policy *policy = flow->policy;
    const char *refusal = policy_refusal(policy, &flow->asked)
                              ?: guard_refusal(&service->allowed_ranges, policy, &flow->asked);
    bool is_known = label_from_lookups(flow, "");
    int64_t patience = patience_ms(flow, refusal);
    struct hello hello = {HELLO_OTHER};

    if (patience > 0)
        hello = peek_hello(flow->client.fd, deadline_in(patience));
    if (hello.name[0]) {
        flow->is_intercepted = hello.kind == HELLO_TLS && policy_intercepts(policy, hello.name);
        if (refusal || flow->is_intercepted ||
            (upstream_serves(&service->upstream, &flow->asked) && policy->allows_any_lookup))
            return go_by_name(flow, hello.name, hello.kind, err);
        label_from_lookups(flow, hello.name);
    }
    if (!refusal)
        return tunnel(flow, &flow->asked, err);

    /* Other protocols name no host, so an allow-list of names cannot hold them to one. */
    if (is_known && !policy->denies_by_default && address_is_stand_in(flow->asked.address))
        return go_by_name(flow, flow->label.name, HELLO_OTHER, err);
    if (is_known && policy_allows_name(policy, &flow->label))
        refusal = "a domain is allowed only for TLS and HTTP that name it; allow its address";
    return fail(err, -EPERM, "%s", refusal);
}

void flow_run(struct gate *gate, int fd, const struct destination *asked)
{
    _auto_policy_ struct policy *policy = gate_policy(gate);
    struct flow flow = {gate,          policy,          stream_of(fd),
                        STREAM_CLOSED, .asked = *asked, .label = *asked};
    struct error err;

    (void)setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    if (asked->port == DNS_PORT) {
        lookup_serve_stream(gate, &flow.client);
    } else if ((destination_is_models(asked) ? flow_to_models : route)(&flow, &err) < 0) {
        gate_report(gate, &flow.label, &err);
        stream_reset_on_close(&flow.client);
    }
    hang_up(&flow);
    stream_close(&flow.client);
}
