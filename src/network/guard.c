#include "network/guard.h"

#include <libmnl/libmnl.h>
#include <linux/rtnetlink.h>
#include <stdalign.h>

#include "base/fd.h"

/* Asks the routing table each time, so an address counts from the moment it is added. When in
 * doubt, it is ours. */
static bool is_own(struct address address)
{
    alignas(struct nlmsghdr) char bytes[1024];
    struct nlmsghdr *message = mnl_nlmsg_put_header(bytes);
    struct rtmsg *route = mnl_nlmsg_put_extra_header(message, sizeof *route);
    struct slice wire = address_wire(&address);

    message->nlmsg_type = RTM_GETROUTE;
    message->nlmsg_flags = NLM_F_REQUEST;
    route->rtm_family = address_is_v4(address) ? AF_INET : AF_INET6;
    route->rtm_dst_len = (unsigned char)(wire.len * 8);
    mnl_attr_put(message, RTA_DST, wire.len, wire.ptr);

    _auto_close_ int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
    if (fd < 0 || send(fd, message, message->nlmsg_len, 0) < 0 ||
        recv(fd, bytes, sizeof bytes, MSG_DONTWAIT) < 0)
        return true;
    /* An error says that there is no route, which is usual behind a proxy. */
    return message->nlmsg_type == RTM_NEWROUTE && route->rtm_type != RTN_UNICAST;
}

const char *guard_refusal(const struct ranges *operator_allowed, const struct policy *policy,
                          const struct destination *destination)
{
    enum address_scope scope = address_scope(destination->address);

    if (ranges_contain(operator_allowed, destination->address))
        return NULL;
    if (scope == SCOPE_SPECIAL)
        return "its address is loopback, link-local, multicast or reserved";
    if (policy_is_registry(policy, destination))
        return NULL;
    if (scope == SCOPE_PRIVATE)
        return "its address is private (the operator can allow a range with --allow-private)";
    return is_own(address_translated(destination->address)) ? "its address is the host's own"
                                                            : NULL;
}
