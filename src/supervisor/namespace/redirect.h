/* The only way out of a network namespace that has no uplink. Every address is made local, and
 * a transparent proxy rule hands TCP connections and DNS queries to sockets that egress holds.
 * Nothing is translated or tracked: an accepted socket's own address is the one that was dialled.
 *
 * Both functions are for root, inside the namespace. */
#pragma once

#include "supervisor/client.h"

enum {
    REDIRECT_FD_TCP4,
    REDIRECT_FD_DNS,
    REDIRECT_FD_TCP6, /* -1 on a host without IPv6 */
    REDIRECT_FD_COUNT,
};

/* Once for each namespace, after its loopback is up. */
int redirect_install(struct error *err);

/* The sockets do not block. Unused entries are -1, and come last. */
int redirect_listen(int ret_fds[static NETWORK_FDS_MAX], struct error *err);
