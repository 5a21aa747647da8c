/* The sockets that receive a sandbox's outbound traffic, and the rules that lead it to them. */
#pragma once

#include <linux/netlink.h>
#include <stdalign.h>
#include <stddef.h>

#define NETWORK_FDS_MAX 4

enum {
    REDIRECT_FD_TCP4,
    REDIRECT_FD_DNS,
    REDIRECT_FD_TCP6, /* -1 on a host without IPv6 */
    REDIRECT_FD_COUNT,
};

/* Netlink messages that go out in one write. They are the same every time, and fit. */
struct batch {
    alignas(struct nlmsghdr) char bytes[4096];
    size_t len;
};

struct redirect_rules {
    struct batch routes, filter;
};
