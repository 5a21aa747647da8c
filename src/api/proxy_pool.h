/* Connections into sandboxes: it counts those in use, and keeps idle ones for the next request. */
#pragma once

#include <sys/queue.h>

#include "http/stream.h"
#include "supervisor/protocol.h"

/* Shorter than any common server's keep-alive time, so that none closes just as we send. */
#define UPSTREAM_IDLE_MS 1000

struct proxy_pool;

struct upstream {
    struct stream stream; /* closed if no idle one was at hand; the caller then connects it */
    bool reusable;        /* set it before giving the upstream back */

    LIST_ENTRY(upstream) link;
    struct proxy_pool_bucket *bucket;
    char id[SANDBOX_ID_SIZE];
    uint16_t port;
    int64_t idle_since;
};

#define _auto_upstream_ _cleanup_(proxy_pool_give_back)

/* `limit` holds for each sandbox's guest, and apart from that for all its other ports together,
 * so that visitors cannot lock its owner out. */
struct proxy_pool *proxy_pool_new(size_t limit);

/* NULL if the sandbox is at its limit. */
struct upstream *proxy_pool_take(struct proxy_pool *pool, const char *id, uint16_t port);
void proxy_pool_give_back(struct upstream **upstream);

/* Closes what has been idle for too long. */
void proxy_pool_sweep(struct proxy_pool *pool);
