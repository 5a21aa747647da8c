/* The requests of protocol.h. Each is allowed to named callers, and its arguments are checked
 * here again, because the caller parses what tenants send and may have been taken over. */
#pragma once

#include "supervisor/state.h"

/* A handler that takes `connection` answers later by itself. */
struct call {
    int connection;
    struct supervisor_request request;
    int input; /* a descriptor that came with the request, or -1 */
    struct sandbox *sandbox;
    struct sandbox_status status;
    struct host_room room;
    int fds[NETWORK_FDS_MAX]; /* to send and close */
};

enum caller {
    FROM_ROOT = 1,
    FROM_GATEWAY = 2,
    FROM_EGRESS = 4
};

/* For a request that is well formed. `caller` is 0 for a stranger. */
int request_handle(struct supervisor *supervisor, struct call *call, unsigned caller,
                   struct error *err);
