#include "egress/lookup.h"

#include <errno.h>
#include <netdb.h>
#include <resolv.h>
#include <string.h>

#include "base/clock.h"
#include "egress/dial.h"
#include "network/guard.h"

#define STREAM_TIMEOUT_MS 10000
#define STREAM_QUERIES_MAX 100

/* Keeps the addresses that the sandbox could connect to. Returns why, if that leaves none. */
static const char *keep_reachable(struct gate *gate, const struct policy *policy,
                                  struct destination host, struct resolution *resolution)
{
    const char *refusal = NULL;
    size_t kept = 0;

    host.has_address = true;
    for (size_t i = 0; i < resolution->count; i++) {
        host.address = resolution->addresses[i];
        refusal = guard_refusal(&gate->service->allowed_ranges, policy, &host);
        if (!refusal)
            resolution->addresses[kept++] = host.address;
    }
    resolution->count = kept;
    return kept > 0 ? NULL : refusal;
}

/* Connecting always succeeds at first, so a client cannot fall back from an IPv6 address that the
 * host has no route to. It is offered one only if there is no other. */
static void keep_family(struct resolution *resolution, uint16_t type)
{
    bool has_v4 = false;
    size_t kept = 0;

    for (size_t i = 0; i < resolution->count; i++)
        has_v4 |= address_is_v4(resolution->addresses[i]);
    for (size_t i = 0; i < resolution->count; i++)
        if (type == ns_t_a ? address_is_v4(resolution->addresses[i]) : !has_v4)
            resolution->addresses[kept++] = resolution->addresses[i];
    resolution->count = kept;
}

static int answer_addresses(struct gate *gate, const struct policy *policy,
                            const struct destination *host, const struct dns_query *query,
                            struct buffer *reply, struct error *err)
{
    bool proxied = dial_is_proxied(gate->service, policy, host->name);
    struct resolution resolution;

    if (names_resolve(&gate->names, host->name, proxied, &resolution, err) < 0)
        return err->code;

    const char *refusal =
        resolution.is_stand_in ? NULL : keep_reachable(gate, policy, *host, &resolution);
    if (refusal)
        return fail(err, -EPERM, "%s", refusal);
    keep_family(&resolution, query->type);
    dns_reply(reply, query, ns_r_noerror, resolution.addresses, resolution.count);
    return 0;
}

/* Not HTTPS records, whose keys would let a client hide the name that it asks for. */
static bool is_passed_on(uint16_t type)
{
    return type == ns_t_cname || type == ns_t_mx || type == ns_t_txt || type == ns_t_srv ||
           type == ns_t_ns || type == ns_t_soa || type == ns_t_caa;
}

static int answer_other(const struct dns_query *query, struct buffer *reply, struct error *err)
{
    _auto_free_ unsigned char *response = xcalloc(1, DNS_MESSAGE_MAX);

    int size = res_query(query->name, ns_c_in, query->type, response, DNS_MESSAGE_MAX);
    if (size < 0 && h_errno != NO_DATA)
        return fail(err, h_errno == HOST_NOT_FOUND ? -ENOENT : -EAGAIN, "%s", hstrerror(h_errno));
    if (size < 0 || size > DNS_MESSAGE_MAX ||
        !dns_reply_from(reply, query, (struct slice){(char *)response, (size_t)size}))
        dns_reply(reply, query, ns_r_noerror, NULL, 0);
    return 0;
}

static int answer(struct gate *gate, const struct destination *host, const struct dns_query *query,
                  struct buffer *reply, struct error *err)
{
    _auto_policy_ struct policy *policy = gate_policy(gate);

    /* Reverse lookups would map out the host's network. */
    if (!host->name[0] || hostname_matches("*.arpa", host->name))
        return fail(err, -ENOENT, "not a host name");

    const char *refusal = policy_lookup_refusal(policy, host->name);
    if (refusal)
        return fail(err, -EPERM, "%s", refusal);
    if (query->type == ns_t_a || query->type == ns_t_aaaa)
        return answer_addresses(gate, policy, host, query, reply, err);
    if (is_passed_on(query->type))
        return answer_other(query, reply, err);
    dns_reply(reply, query, ns_r_noerror, NULL, 0);
    return 0;
}

void lookup_answer(struct gate *gate, const struct dns_query *query, struct buffer *reply)
{
    struct destination host = {0};
    struct error err;

    memcpy(host.name, query->name, sizeof host.name);
    int r = answer(gate, &host, query, reply, &err);
    if (r < 0 && r != -ENOENT)
        gate_report(gate, &host, &err);
    /* A refusal is "no such name": after REFUSED, resolvers wait and try again. */
    if (r < 0)
        dns_reply(reply, query, r == -EAGAIN ? ns_r_servfail : ns_r_nxdomain, NULL, 0);
}

static bool take_message(struct stream *client, struct slice *ret_message)
{
    int64_t deadline = deadline_in(STREAM_TIMEOUT_MS);
    uint32_t size;

    while (!slice_take_be(&client->unread, 2, &size))
        if (stream_fill(client, deadline) <= 0)
            return false;
    while (!slice_take(&client->unread, size, ret_message))
        if (size > DNS_QUERY_MAX || stream_fill(client, deadline) <= 0)
            return false;
    return true;
}

void lookup_serve_stream(struct gate *gate, struct stream *client)
{
    struct dns_query query;
    struct slice message;

    for (int i = 0; i < STREAM_QUERIES_MAX; i++) {
        _auto_buffer_ struct buffer reply = BUFFER(DNS_MESSAGE_MAX);

        if (!take_message(client, &message) || !dns_parse_query(message, &query))
            return;
        lookup_answer(gate, &query, &reply);

        uint16_t size = htons((uint16_t)reply.len);
        struct slice parts[] = {{(char *)&size, sizeof size}, buffer_slice(&reply)};
        if (stream_write(client, parts, ARRAY_SIZE(parts), STREAM_TIMEOUT_MS) < 0)
            return;
    }
}
