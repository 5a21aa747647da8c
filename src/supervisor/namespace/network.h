/* A sandbox's network namespace, which has no uplink. */
#pragma once

#include "base/error.h"
#include "contract/network.h"

int network_raise_loopback(struct error *err);
/* From within a new namespace: brings up loopback and sends all else to egress's listeners. */
int network_set_up(int ret_listeners[static NETWORK_FDS_MAX], struct error *err);

/* These step into the guest's namespace and back. */
int network_open_listeners(int guest_pidfd, int ret_listeners[static NETWORK_FDS_MAX],
                           struct error *err);
int network_open_socket(int guest_pidfd, int family, int *ret_fd, struct error *err);
