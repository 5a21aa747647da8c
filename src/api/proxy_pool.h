/* Connections into sandboxes: it counts those in use, and keeps idle ones for the next request. */
#pragma once

#include <sys/queue.h>

#include "contract/protocol.h"
#include "http/stream.h"

/* Shorter than any common server's keep-alive time, so that none closes just as we send. */
#define UPSTREAM_IDLE_MS 1000

struct proxy_pool;

/* Each has a limit of its own in each sandbox, so that visitors cannot lock the owner out. */
enum proxy_lane {
    LANE_OWNER,     /* to the guest, with the access token */
    LANE_TOKENLESS, /* to the guest, without: signed URLs, contexts and health */
    LANE_USER_PORT,
};

struct upstream {
    struct stream stream; /* closed if no idle one was at hand; the caller then connects it */
    bool reusable;        /* set it before giving the upstream back */

    LIST_ENTRY(upstream) link;
    struct proxy_pool *pool;
    struct team_load *team;
    char id[SANDBOX_ID_SIZE];
    uint16_t port;
    enum proxy_lane lane;
    int64_t idle_since;
};

#define _auto_upstream_ _cleanup_(proxy_pool_give_back)

/* In eighths of the connections: one lane of one sandbox may have 2, a team 6 and all teams 7, so
 * the control plane keeps one. Visitors get one less than their team, and than all teams. */
struct proxy_pool *proxy_pool_new(size_t max_connections);

/* NULL past any limit. */
struct upstream *proxy_pool_take(struct proxy_pool *pool, const char *team_id, const char *id,
                                 uint16_t port, enum proxy_lane lane);
void proxy_pool_give_back(struct upstream **upstream);

/* Closes what has been idle for too long. */
void proxy_pool_sweep(struct proxy_pool *pool);
