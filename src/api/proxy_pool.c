#include "api/proxy_pool.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/thread.h"
#include "store/team.h"

#define BUCKETS 256
#define IDLE_PER_BUCKET_MAX 128
/* Well below the connections that a guest takes in all. */
#define TOKENLESS_MAX 128

struct bucket {
    pthread_mutex_t lock;
    LIST_HEAD(upstream_list, upstream) in_use, idle; /* the newest first */
    size_t idle_count;
};

struct load {
    size_t all, visitors;
};

/* It exists while the team has a request open. */
struct team_load {
    LIST_ENTRY(team_load) link;
    char team_id[TEAM_ID_SIZE];
    struct load load;
};

struct proxy_pool {
    size_t lane_limit;
    struct load team_limit, limit;
    pthread_mutex_t load_lock; /* taken after a bucket's */
    struct load load;
    LIST_HEAD(, team_load) teams;
    struct bucket buckets[BUCKETS];
};

struct proxy_pool *proxy_pool_new(size_t max_connections)
{
    struct proxy_pool *pool = xcalloc(1, sizeof *pool);

    pool->lane_limit = max_connections / 4;
    pool->team_limit = (struct load){max_connections * 6 / 8, max_connections * 5 / 8};
    pool->limit = (struct load){max_connections * 7 / 8, max_connections * 6 / 8};
    pthread_mutex_init(&pool->load_lock, NULL);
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

static bool has_room(struct load load, struct load limit, enum proxy_lane lane)
{
    return load.all < limit.all && (lane == LANE_OWNER || load.visitors < limit.visitors);
}

static void add_load(struct load *load, enum proxy_lane lane, int change)
{
    load->all += (size_t)change;
    if (lane != LANE_OWNER)
        load->visitors += (size_t)change;
}

/* NULL if the team or the server has no room. */
static struct team_load *charge(struct proxy_pool *pool, const char *team_id, enum proxy_lane lane)
{
    struct team_load *team;
    WITH_LOCK(&pool->load_lock);

    LIST_FOREACH (team, &pool->teams, link)
        if (strcmp(team->team_id, team_id) == 0)
            break;
    if (!has_room(pool->load, pool->limit, lane) ||
        (team && !has_room(team->load, pool->team_limit, lane)))
        return NULL;

    if (!team) {
        team = xcalloc(1, sizeof *team);
        slice_copy(slice_of(team_id), team->team_id, sizeof team->team_id);
        LIST_INSERT_HEAD(&pool->teams, team, link);
    }
    add_load(&team->load, lane, 1);
    add_load(&pool->load, lane, 1);
    return team;
}

static void refund(struct proxy_pool *pool, struct team_load *team, enum proxy_lane lane)
{
    WITH_LOCK(&pool->load_lock);

    add_load(&pool->load, lane, -1);
    add_load(&team->load, lane, -1);
    if (team->load.all == 0) {
        LIST_REMOVE(team, link);
        free(team);
    }
}

static struct upstream *claim(struct proxy_pool *pool, const char *team_id, const char *id,
                              uint16_t port, enum proxy_lane lane)
{
    size_t limit = MIN(pool->lane_limit, lane == LANE_TOKENLESS ? TOKENLESS_MAX : SIZE_MAX);
    struct bucket *bucket = bucket_of(pool, id);
    WITH_LOCK(&bucket->lock);

    struct team_load *team =
        count_in_use(bucket, id, lane) < limit ? charge(pool, team_id, lane) : NULL;
    if (!team)
        return NULL;

    struct upstream *upstream = take_idle(bucket, id, port);
    if (!upstream) {
        upstream = xcalloc(1, sizeof *upstream);
        *upstream = (struct upstream){STREAM_CLOSED, .pool = pool, .port = port};
        slice_copy(slice_of(id), upstream->id, sizeof upstream->id);
    }
    upstream->team = team;
    upstream->lane = lane;
    LIST_INSERT_HEAD(&bucket->in_use, upstream, link);
    return upstream;
}

static bool has_expired(const struct upstream *upstream)
{
    return clock_now_ms() - upstream->idle_since > UPSTREAM_IDLE_MS;
}

struct upstream *proxy_pool_take(struct proxy_pool *pool, const char *team_id, const char *id,
                                 uint16_t port, enum proxy_lane lane)
{
    struct upstream *upstream = claim(pool, team_id, id, port, lane);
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
    refund(upstream->pool, upstream->team, upstream->lane);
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
