#include "supervisor/namespace/redirect.h"

#include <arpa/inet.h>
#include <errno.h>
#include <libmnl/libmnl.h>
#include <libnftnl/chain.h>
#include <libnftnl/expr.h>
#include <libnftnl/rule.h>
#include <libnftnl/table.h>
#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/rtnetlink.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/udp.h>
#include <stdlib.h>

#include "base/fd.h"

#define TABLE "areia"
#define CHAIN "egress"
#define LOOPBACK_INDEX 1

/* All our sockets sit on the resolver's port, so that they take no other from the tenant. */
#define PORT 53
#define RESOLVER_ADDRESS 0x7f000035 /* 127.0.0.53 */
/* 169.254.0.21, as on E2B. Without an address, AI_ADDRCONFIG lookups find nothing. */
#define OWN_ADDRESS 0xa9fe0015

static char *batch_end(struct batch *batch)
{
    return batch->bytes + batch->len;
}

static void batch_add(struct batch *batch, const struct nlmsghdr *message)
{
    batch->len += message->nlmsg_len;
}

/* The kernel acts within send(), and answers only what failed. */
static int batch_send(const struct batch *batch, int protocol)
{
    alignas(struct nlmsghdr) char reply[256];

    _auto_close_ int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, protocol);
    if (fd < 0 || send(fd, batch->bytes, batch->len, 0) < 0)
        return -errno;
    if (recv(fd, reply, sizeof reply, MSG_DONTWAIT) < 0)
        return errno == EAGAIN ? 0 : -errno;

    const struct nlmsgerr *failure = NLMSG_DATA((struct nlmsghdr *)reply);
    return failure->error;
}

static struct nlmsghdr *begin_route_message(struct batch *batch, uint16_t type)
{
    struct nlmsghdr *message = mnl_nlmsg_put_header(batch_end(batch));

    message->nlmsg_type = type;
    message->nlmsg_flags = NLM_F_REQUEST | NLM_F_CREATE;
    return message;
}

static void add_own_address(struct batch *batch)
{
    struct nlmsghdr *message = begin_route_message(batch, RTM_NEWADDR);
    struct ifaddrmsg *address = mnl_nlmsg_put_extra_header(message, sizeof *address);

    *address = (struct ifaddrmsg){
        .ifa_family = AF_INET,
        .ifa_prefixlen = 32,
        .ifa_index = LOOPBACK_INDEX,
    };
    mnl_attr_put_u32(message, IFA_LOCAL, htonl(OWN_ADDRESS));
    batch_add(batch, message);
}

/* ip route add local default dev lo */
static void add_default_route(struct batch *batch, uint8_t family)
{
    struct nlmsghdr *message = begin_route_message(batch, RTM_NEWROUTE);
    struct rtmsg *route = mnl_nlmsg_put_extra_header(message, sizeof *route);

    *route = (struct rtmsg){
        .rtm_family = family,
        .rtm_table = RT_TABLE_MAIN,
        .rtm_protocol = RTPROT_STATIC,
        .rtm_scope = RT_SCOPE_HOST,
        .rtm_type = RTN_LOCAL,
    };
    mnl_attr_put_u32(message, RTA_OIF, LOOPBACK_INDEX);
    if (family == AF_INET)
        mnl_attr_put_u32(message, RTA_PREFSRC, htonl(OWN_ADDRESS));
    batch_add(batch, message);
}

static void *allocated(void *object)
{
    if (!object)
        abort();
    return object;
}

static struct nftnl_expr *add_expression(struct nftnl_rule *rule, const char *name)
{
    struct nftnl_expr *expression = allocated(nftnl_expr_alloc(name));

    nftnl_rule_add_expr(rule, expression);
    return expression;
}

static void compare(struct nftnl_rule *rule, uint32_t operation, const void *value, uint32_t size)
{
    struct nftnl_expr *comparison = add_expression(rule, "cmp");

    nftnl_expr_set_u32(comparison, NFTNL_EXPR_CMP_SREG, NFT_REG_1);
    nftnl_expr_set_u32(comparison, NFTNL_EXPR_CMP_OP, operation);
    nftnl_expr_set(comparison, NFTNL_EXPR_CMP_DATA, value, size);
}

static void require_meta(struct nftnl_rule *rule, uint32_t key, uint8_t value)
{
    struct nftnl_expr *load = add_expression(rule, "meta");

    nftnl_expr_set_u32(load, NFTNL_EXPR_META_KEY, key);
    nftnl_expr_set_u32(load, NFTNL_EXPR_META_DREG, NFT_REG_1);
    compare(rule, NFT_CMP_EQ, &value, sizeof value);
}

static void load_header(struct nftnl_rule *rule, uint32_t header, uint32_t offset, uint32_t size)
{
    struct nftnl_expr *load = add_expression(rule, "payload");

    nftnl_expr_set_u32(load, NFTNL_EXPR_PAYLOAD_BASE, header);
    nftnl_expr_set_u32(load, NFTNL_EXPR_PAYLOAD_OFFSET, offset);
    nftnl_expr_set_u32(load, NFTNL_EXPR_PAYLOAD_LEN, size);
    nftnl_expr_set_u32(load, NFTNL_EXPR_PAYLOAD_DREG, NFT_REG_1);
}

static void exclude_destination(struct nftnl_rule *rule, uint32_t offset, const void *prefix,
                                uint32_t size)
{
    load_header(rule, NFT_PAYLOAD_NETWORK_HEADER, offset, size);
    compare(rule, NFT_CMP_NEQ, prefix, size);
}

static void load_value(struct nftnl_rule *rule, uint32_t target, const void *value, uint32_t size)
{
    struct nftnl_expr *load = add_expression(rule, "immediate");

    nftnl_expr_set_u32(load, NFTNL_EXPR_IMM_DREG, target);
    nftnl_expr_set(load, NFTNL_EXPR_IMM_DATA, value, size);
}

static void hand_to_listener(struct nftnl_rule *rule, uint8_t family, uint8_t protocol)
{
    const uint32_t resolver = htonl(RESOLVER_ADDRESS);
    const uint16_t port = htons(PORT);

    if (protocol == IPPROTO_UDP) {
        load_header(rule, NFT_PAYLOAD_TRANSPORT_HEADER, offsetof(struct udphdr, dest), sizeof port);
        compare(rule, NFT_CMP_EQ, &port, sizeof port);
    }
    if (family == NFPROTO_IPV4)
        load_value(rule, NFT_REG_1, &resolver, sizeof resolver);
    else
        load_value(rule, NFT_REG_1, &in6addr_loopback, sizeof in6addr_loopback);
    load_value(rule, NFT_REG_2, &port, sizeof port);

    struct nftnl_expr *proxy = add_expression(rule, "tproxy");
    nftnl_expr_set_u32(proxy, NFTNL_EXPR_TPROXY_FAMILY, family);
    nftnl_expr_set_u32(proxy, NFTNL_EXPR_TPROXY_REG_ADDR, NFT_REG_1);
    nftnl_expr_set_u32(proxy, NFTNL_EXPR_TPROXY_REG_PORT, NFT_REG_2);
}

static void drop(struct nftnl_rule *rule)
{
    struct nftnl_expr *verdict = add_expression(rule, "immediate");

    nftnl_expr_set_u32(verdict, NFTNL_EXPR_IMM_DREG, NFT_REG_VERDICT);
    nftnl_expr_set_u32(verdict, NFTNL_EXPR_IMM_VERDICT, NF_DROP);
}

/* A rule for the packets of one protocol that are not for the sandbox itself. */
static void add_rule(struct batch *batch, uint8_t family, uint8_t protocol)
{
    const uint32_t own = htonl(OWN_ADDRESS);
    const uint8_t loopback_net = IN_LOOPBACKNET;
    struct nftnl_rule *rule = allocated(nftnl_rule_alloc());

    nftnl_rule_set_str(rule, NFTNL_RULE_TABLE, TABLE);
    nftnl_rule_set_str(rule, NFTNL_RULE_CHAIN, CHAIN);
    require_meta(rule, NFT_META_NFPROTO, family);
    if (family == NFPROTO_IPV4) {
        exclude_destination(rule, offsetof(struct iphdr, daddr), &loopback_net, 1);
        exclude_destination(rule, offsetof(struct iphdr, daddr), &own, sizeof own);
    } else {
        exclude_destination(rule, offsetof(struct ip6_hdr, ip6_dst), &in6addr_loopback,
                            sizeof in6addr_loopback);
    }
    require_meta(rule, NFT_META_L4PROTO, protocol);

    /* Since every address is local, every address would seem to answer a ping. */
    if (protocol == IPPROTO_ICMP || protocol == IPPROTO_ICMPV6)
        drop(rule);
    else
        hand_to_listener(rule, family, protocol);

    struct nlmsghdr *message = nftnl_nlmsg_build_hdr(batch_end(batch), NFT_MSG_NEWRULE,
                                                     NFPROTO_INET, NLM_F_CREATE | NLM_F_APPEND, 0);
    nftnl_rule_nlmsg_build_payload(message, rule);
    nftnl_rule_free(rule);
    batch_add(batch, message);
}

static void add_table(struct batch *batch)
{
    struct nftnl_table *table = allocated(nftnl_table_alloc());
    struct nlmsghdr *message =
        nftnl_nlmsg_build_hdr(batch_end(batch), NFT_MSG_NEWTABLE, NFPROTO_INET, NLM_F_CREATE, 0);

    nftnl_table_set_str(table, NFTNL_TABLE_NAME, TABLE);
    nftnl_table_nlmsg_build_payload(message, table);
    nftnl_table_free(table);
    batch_add(batch, message);
}

static void add_chain(struct batch *batch)
{
    struct nftnl_chain *chain = allocated(nftnl_chain_alloc());
    struct nlmsghdr *message =
        nftnl_nlmsg_build_hdr(batch_end(batch), NFT_MSG_NEWCHAIN, NFPROTO_INET, NLM_F_CREATE, 0);

    nftnl_chain_set_str(chain, NFTNL_CHAIN_TABLE, TABLE);
    nftnl_chain_set_str(chain, NFTNL_CHAIN_NAME, CHAIN);
    nftnl_chain_set_str(chain, NFTNL_CHAIN_TYPE, "filter");
    nftnl_chain_set_u32(chain, NFTNL_CHAIN_HOOKNUM, NF_INET_PRE_ROUTING);
    nftnl_chain_set_s32(chain, NFTNL_CHAIN_PRIO, 0);
    nftnl_chain_nlmsg_build_payload(message, chain);
    nftnl_chain_free(chain);
    batch_add(batch, message);
}

static int open_listener(const struct sockaddr *address, socklen_t size, int type)
{
    const int on = 1;

    _auto_close_ int fd = socket(address->sa_family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) < 0 ||
        setsockopt(fd, SOL_IP, IP_TRANSPARENT, &on, sizeof on) < 0 || bind(fd, address, size) < 0)
        return -errno;
    /* A reply must come from whichever resolver was asked. */
    if (type == SOCK_DGRAM && setsockopt(fd, SOL_IP, IP_PKTINFO, &on, sizeof on) < 0)
        return -errno;
    if (type == SOCK_STREAM && listen(fd, SOMAXCONN) < 0)
        return -errno;
    return take_fd(&fd);
}

static bool has_ipv6(void)
{
    const struct sockaddr_in6 loopback = {.sin6_family = AF_INET6, .sin6_addr = in6addr_loopback};

    _auto_close_ int fd = socket(AF_INET6, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    return fd >= 0 && bind(fd, (const struct sockaddr *)&loopback, sizeof loopback) == 0;
}

void redirect_compile(bool ipv6, struct redirect_rules *ret_rules)
{
    struct batch *routes = &ret_rules->routes, *rules = &ret_rules->filter;

    *ret_rules = (struct redirect_rules){0};
    add_own_address(routes);
    add_default_route(routes, AF_INET);
    if (ipv6)
        add_default_route(routes, AF_INET6);

    batch_add(rules, nftnl_batch_begin(batch_end(rules), 0));
    add_table(rules);
    add_chain(rules);
    add_rule(rules, NFPROTO_IPV4, IPPROTO_TCP);
    add_rule(rules, NFPROTO_IPV4, IPPROTO_UDP);
    add_rule(rules, NFPROTO_IPV4, IPPROTO_ICMP);
    if (ipv6) {
        add_rule(rules, NFPROTO_IPV6, IPPROTO_TCP);
        add_rule(rules, NFPROTO_IPV6, IPPROTO_ICMPV6);
    }
    batch_add(rules, nftnl_batch_end(batch_end(rules), 0));
}

int redirect_apply(const struct redirect_rules *rules, struct error *err)
{
    int r = batch_send(&rules->routes, NETLINK_ROUTE);
    if (r < 0)
        return fail_code(err, r, "add the sandbox's routes");
    r = batch_send(&rules->filter, NETLINK_NETFILTER);
    if (r < 0)
        return fail_code(err, r, "redirect the sandbox's traffic (needs nf_tables and nft_tproxy)");
    return 0;
}

int redirect_install(struct error *err)
{
    struct redirect_rules rules;

    redirect_compile(has_ipv6(), &rules);
    return redirect_apply(&rules, err);
}

int redirect_listen(int ret_fds[static NETWORK_FDS_MAX], struct error *err)
{
    const struct sockaddr_in v4 = {AF_INET, htons(PORT), {htonl(RESOLVER_ADDRESS)}};
    const struct sockaddr_in6 v6 = {AF_INET6, htons(PORT), .sin6_addr = in6addr_loopback};

    _auto_close_ int tcp4 = open_listener((const struct sockaddr *)&v4, sizeof v4, SOCK_STREAM);
    if (tcp4 < 0)
        return fail_code(err, tcp4, "listen for the sandbox's connections");
    _auto_close_ int dns = open_listener((const struct sockaddr *)&v4, sizeof v4, SOCK_DGRAM);
    if (dns < 0)
        return fail_code(err, dns, "listen for the sandbox's DNS queries");
    _auto_close_ int tcp6 = open_listener((const struct sockaddr *)&v6, sizeof v6, SOCK_STREAM);
    if (tcp6 < 0 && has_ipv6())
        return fail_code(err, tcp6, "listen for the sandbox's IPv6 connections");

    for (size_t i = 0; i < NETWORK_FDS_MAX; i++)
        ret_fds[i] = -1;
    ret_fds[REDIRECT_FD_TCP4] = take_fd(&tcp4);
    ret_fds[REDIRECT_FD_DNS] = take_fd(&dns);
    if (tcp6 >= 0)
        ret_fds[REDIRECT_FD_TCP6] = take_fd(&tcp6);
    return 0;
}
