/* What all of egress shares. It lasts as long as the process. */
#pragma once

#include <pthread.h>

#include "contract/instance.h"
#include "egress/authority.h"
#include "network/upstream.h"

struct service {
    const struct instance *instance;
    struct ranges allowed_ranges;
    struct upstream upstream;
    struct authority authority;
    int records_fd; /* a folder */

    size_t max_per_sandbox, max_per_second, max_in_all;
    atomic_size_t tasks; /* connections and lookups, of all sandboxes */

    pthread_mutex_t link_lock;
    int link_fd; /* -1 while the gateway is away */
};

/* Takes over `message`. False if the gateway is away, or has no room for it by the deadline. */
bool service_tell_gateway(struct service *service, json_t *message, int64_t deadline);
