/* The only way out of a network namespace that has no uplink. Every address is made local, and
 * a transparent proxy rule hands TCP connections and DNS queries to sockets that egress holds.
 * Nothing is translated or tracked: an accepted socket's own address is the one that was dialled.
 *
 * The functions are for root, inside the namespace. */
#pragma once

#include <stdbool.h>

#include "base/error.h"
#include "contract/network.h"

/* Once for each namespace, after its loopback is up. */
int redirect_install(struct error *err);
/* The same in two steps, of which the second needs no library: a VM's init takes it. */
void redirect_compile(bool ipv6, struct redirect_rules *ret_rules);
int redirect_apply(const struct redirect_rules *rules, struct error *err);

/* The sockets do not block. Unused entries are -1, and come last. */
int redirect_listen(int ret_fds[static NETWORK_FDS_MAX], struct error *err);
