/* The only way out of a network namespace that has no uplink. Every address is made local, and
 * a transparent proxy rule hands TCP connections and DNS queries to sockets that egress holds.
 * Nothing is translated or tracked: an accepted socket's own address is the one that was dialled.
 *
 * The functions are for root, inside the namespace. */
#pragma once

#include <linux/netlink.h>
#include <stdalign.h>

#include "supervisor/client.h"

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

/* Once for each namespace, after its loopback is up. */
int redirect_install(struct error *err);
/* The same in two steps, of which the second needs no library: a VM's init takes it. */
void redirect_compile(bool ipv6, struct redirect_rules *ret_rules);
int redirect_apply(const struct redirect_rules *rules, struct error *err);

/* The sockets do not block. Unused entries are -1, and come last. */
int redirect_listen(int ret_fds[static NETWORK_FDS_MAX], struct error *err);
