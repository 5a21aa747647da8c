#include "api/proxy_pool.h"

#include <errno.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/thread.h"

#define BUCKETS 256
#define IDLE_PER_BUCKET_MAX 128
/* Well below the connections that a guest takes in all. */
#define TOKENLESS_MAX 128

struct bucket {
    pthread_mutex_t lock;
    LIST_HEAD(upstream_list, upstream) in_use, idle; /* the newest first */
    size_t idle_count;
};

struct proxy_pool {
    size_t lane_limit, visitor_limit;
    atomic_size_t visitors;
    struct bucket buckets[BUCKETS];
};

struct proxy_pool *proxy_pool_new(size_t max_connections)
{
    struct proxy_pool *pool = xcalloc(1, sizeof *pool);

    pool->lane_limit = max_connections / 4;
    pool->visitor_limit = max_connections - pool->lane_limit;
    for (size_t i = 0; i < BUCKETS; i++)
        pthread_mutex_init(&pool->buckets[i].lock, NULL);
    return pool;
}

/* Ids are random and chosen by us, so any mix of their bytes spreads them. */
static struct bucket *bucket_of(struct proxy_pool *pool, const char *id)
{
    size_t hash = 0;

    for (; *id; id++)
        hash = hash * 31 + (unsigned char)*id;
    return &pool->buckets[hash % BUCKETS];
}

static size_t count_in_use(const struct bucket *bucket, const char *id, enum proxy_lane lane)
{
    const struct upstream *upstream;
    size_t count = 0;

    LIST_FOREACH (upstream, &bucket->in_use, link)
        count += upstream->lane == lane && strcmp(upstream->id, id) == 0;
    return count;
}

static struct upstream *take_idle(struct bucket *bucket, const char *id, uint16_t port)
{
    struct upstream *upstream;

    LIST_FOREACH (upstream, &bucket->idle, link) {
        if (upstream->port == port && strcmp(upstream->id, id) == 0) {
            LIST_REMOVE(upstream, link);
            bucket->idle_count--;
            return upstream;
        }
    }
    return NULL;
}

static struct upstream *claim(struct proxy_pool *pool, const char *id, uint16_t port,
                              enum proxy_lane lane)
{
    size_t limit = MIN(pool->lane_limit, lane == LANE_TOKENLESS ? TOKENLESS_MAX : SIZE_MAX);
    struct bucket *bucket = bucket_of(pool, id);
    WITH_LOCK(&bucket->lock);

    if (count_in_use(bucket, id, lane) >= limit ||
        (lane != LANE_OWNER && pool->visitors >= pool->visitor_limit))
        return NULL;
    pool->visitors += lane != LANE_OWNER;

    struct upstream *upstream = take_idle(bucket, id, port);
    if (!upstream) {
        upstream = xcalloc(1, sizeof *upstream);
        *upstream = (struct upstream){STREAM_CLOSED, .pool = pool, .port = port};
        slice_copy(slice_of(id), upstream->id, sizeof upstream->id);
    }
    upstream->lane = lane;
    LIST_INSERT_HEAD(&bucket->in_use, upstream, link);
    return upstream;
}

static bool has_expired(const struct upstream *upstream)
{
    return clock_now_ms() - upstream->idle_since > UPSTREAM_IDLE_MS;
}

struct upstream *proxy_pool_take(struct proxy_pool *pool, const char *id, uint16_t port,
                                 enum proxy_lane lane)
{
    struct upstream *upstream = claim(pool, id, port, lane);
    if (!upstream)
        return NULL;

    /* An idle connection that is readable was closed, or holds an answer to no request. */
    upstream->reusable = false;
    if (upstream->stream.fd >= 0 &&
        (has_expired(upstream) || fd_wait(upstream->stream.fd, POLLIN, 0) != -ETIMEDOUT))
        stream_close(&upstream->stream);
    return upstream;
}

static bool keep_if_reusable(struct upstream *upstream)
{
    struct bucket *bucket = bucket_of(upstream->pool, upstream->id);
    WITH_LOCK(&bucket->lock);

    LIST_REMOVE(upstream, link);
    upstream->pool->visitors -= upstream->lane != LANE_OWNER;
    if (!upstream->reusable || bucket->idle_count == IDLE_PER_BUCKET_MAX)
        return false;

    upstream->idle_since = clock_now_ms();
    LIST_INSERT_HEAD(&bucket->idle, upstream, link);
    bucket->idle_count++;
    return true;
}

static void destroy(struct upstream *upstream)
{
    stream_close(&upstream->stream);
    free(upstream);
}

void proxy_pool_give_back(struct upstream **upstream)
{
    struct upstream *given = take_ptr(upstream);

    if (given && !keep_if_reusable(given))
        destroy(given);
}

static void sweep_bucket(struct bucket *bucket)
{
    WITH_LOCK(&bucket->lock);

    for (struct upstream *upstream = LIST_FIRST(&bucket->idle), *next; upstream; upstream = next) {
        next = LIST_NEXT(upstream, link);
        if (has_expired(upstream)) {
            LIST_REMOVE(upstream, link);
            bucket->idle_count--;
            destroy(upstream);
        }
    }
}

void proxy_pool_sweep(struct proxy_pool *pool)
{
    for (size_t i = 0; i < BUCKETS; i++)
        sweep_bucket(&pool->buckets[i]);
}
