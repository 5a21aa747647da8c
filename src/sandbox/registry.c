#include "sandbox/registry.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/fd.h"
#include "sandbox/ingress.h"
#include "sandbox/pause.h"
#include "sandbox/quota.h"

#define REPEAT_WAIT_MS 60000

struct live *live_new(const struct record *record)
{
    struct live *live = xcalloc(1, sizeof *live);

    *live = (struct live){
        .sandbox = {.spec = record->spec,
                    .origin = record->origin,
                    .started_unix_ms = record->started_unix_ms},
        .idempotency = record->idempotency,
        .references = 1,
        .stage = LIVE_REMOVED,
        .is_counted = record->depth == DEPTH_RUNNING || *record->pause_note,
        .turn = PTHREAD_MUTEX_INITIALIZER,
        .policy = record->policy,
        .depth = record->depth,
        .paused_unix_ms = record->end_unix_ms,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .deadline_unix_ms = record->end_unix_ms,
        .spare_fd = -1,
        .log_fd = -1,
        .logged_unix_ms = record->started_unix_ms,
        .cpu_since_ms = clock_now_ms(),
    };
    memcpy(live->sandbox.team_id, record->team_id, sizeof record->team_id);
    memcpy(live->saved_id, record->saved_id, sizeof record->saved_id);
    ingress_apply(record->ingress, &live->sandbox);
    return live;
}

static struct live *hold(struct live *live)
{
    live->references++;
    return live;
}

void live_release(struct live **live)
{
    struct live *released = take_ptr(live);

    if (released && --released->references == 0) {
        close_fd(&(int){released->spare_fd});
        close_fd(&released->log_fd);
        free(released);
    }
}

struct live *live_of(const struct sandbox *sandbox)
{
    return (struct live *)sandbox;
}

void sandbox_release(struct sandbox **sandbox)
{
    struct live *live = live_of(take_ptr(sandbox));

    live_release(&live);
}

/* The ids are random, so any mix of their characters spreads them. */
static uint64_t hash_of(struct slice id)
{
    uint64_t hash = 0;

    for (size_t i = 0; i < id.len; i++)
        hash = 131 * hash + (unsigned char)id.ptr[i];
    return hash;
}

static struct live_list *bucket_of(struct sandboxes *all, uint64_t hash)
{
    return &all->buckets[hash % REGISTRY_BUCKETS];
}

static bool same_team(const struct live *a, const struct live *b)
{
    return strcmp(a->sandbox.team_id, b->sandbox.team_id) == 0;
}

static struct live *holder_of_key(struct sandboxes *all, const struct live *live)
{
    if (!*live->idempotency.key)
        return NULL;
    for (struct live *other = LIST_FIRST(&all->list); other; other = LIST_NEXT(other, in_all))
        if (strcmp(other->idempotency.key, live->idempotency.key) == 0 && same_team(other, live))
            return other;
    return NULL;
}

static int check_room(struct sandboxes *all, const struct live *live, int64_t limit,
                      struct error *err)
{
    int64_t count = 0;

    if ((int64_t)all->count < limit)
        return 0;
    for (struct live *other = LIST_FIRST(&all->list); other; other = LIST_NEXT(other, in_all))
        count += other != live && other->is_counted && same_team(other, live);
    return count < limit ? 0 : fail_quota(err, limit);
}

static void insert(struct sandboxes *all, struct live *live)
{
    hold(live)->stage = LIVE_RESERVED;
    LIST_INSERT_HEAD(&all->list, live, in_all);
    all->count++;
}

int registry_reserve(struct sandboxes *all, struct live *live, int64_t limit,
                     struct sandbox **ret_earlier, struct error *err)
{
    int64_t deadline = deadline_in(REPEAT_WAIT_MS);
    WITH_LOCK(&all->lock);

    for (struct live *earlier; (earlier = holder_of_key(all, live));) {
        if (strcmp(earlier->idempotency.digest, live->idempotency.digest) != 0)
            return fail(err, -EEXIST, "this Idempotency-Key was used with a different request");
        if (earlier->stage == LIVE_PUBLISHED) {
            *ret_earlier = &hold(earlier)->sandbox;
            return 1;
        }
        if (!condition_wait(&all->settled, &all->lock, deadline))
            return fail(err, -EBUSY, "a request with this Idempotency-Key is still under way");
    }
    if (check_room(all, live, limit, err) < 0)
        return err->code;

    insert(all, live);
    return 0;
}

void registry_add(struct sandboxes *all, struct live *live)
{
    WITH_LOCK(&all->lock);

    insert(all, live);
}

int registry_readmit(struct sandboxes *all, struct live *live, int64_t limit, struct error *err)
{
    WITH_LOCK(&all->lock);

    if (check_room(all, live, limit, err) < 0)
        return err->code;
    live->is_counted = true;
    return 0;
}

struct census registry_census(struct sandboxes *all, const struct live *live)
{
    struct census census = {0};
    WITH_LOCK(&all->lock);
    bool came_before = live->stage != LIVE_RESERVED; /* the list has the newest first */

    for (struct live *other = LIST_FIRST(&all->list); other; other = LIST_NEXT(other, in_all)) {
        bool has_started = other->stage != LIVE_RESERVED;

        if (other == live)
            came_before = true;
        else if (depth_is_on_disk(other->depth) && !other->is_counted)
            continue;
        else if (same_team(other, live))
            census.own += has_started || came_before;
        else
            census.others += has_started;
    }
    return census;
}

void registry_set_counted(struct sandboxes *all, struct live *live, bool is_counted)
{
    WITH_LOCK(&all->lock);

    live->is_counted = is_counted;
}

void registry_name(struct sandboxes *all, struct live *live, const char *id)
{
    struct sandbox *sandbox = &live->sandbox;
    struct live_list *bucket = bucket_of(all, hash_of(slice_of(id)));

    slice_copy(slice_of(id), sandbox->id, sizeof sandbox->id);
    seed_derive_text(&all->seed, "access token", slice_of(id), sandbox->access_token);
    if (sandbox->ports_are_private)
        seed_derive_text(&all->seed, "traffic token", slice_of(id), sandbox->traffic_token);

    WITH_LOCK(&all->lock);
    live->stage = LIVE_NAMED;
    LIST_INSERT_HEAD(bucket, live, in_bucket);
}

void registry_publish(struct sandboxes *all, struct live *live)
{
    WITH_LOCK(&all->lock);

    if (live->stage == LIVE_NAMED)
        live->stage = LIVE_PUBLISHED;
    pthread_cond_broadcast(&all->settled);
}

void registry_remove(struct sandboxes *all, struct live *live)
{
    WITH_LOCK(&all->lock);

    if (live->stage == LIVE_REMOVED)
        return;
    if (live->stage != LIVE_RESERVED)
        LIST_REMOVE(live, in_bucket);
    LIST_REMOVE(live, in_all);
    all->count--;
    live->stage = LIVE_REMOVED;
    live->references--; /* the caller has another */
    pthread_cond_broadcast(&all->settled);
}

static struct live *look_up(struct sandboxes *all, struct slice id)
{
    struct live *live = LIST_FIRST(bucket_of(all, hash_of(id)));

    while (live && !slice_is(id, live->sandbox.id))
        live = LIST_NEXT(live, in_bucket);
    return live;
}

struct live *registry_find(struct sandboxes *all, struct slice id)
{
    WITH_LOCK(&all->lock);
    struct live *live = look_up(all, id);

    return live ? hold(live) : NULL;
}

uint64_t registry_ticket(const struct live *live)
{
    return hash_of(slice_of(live->sandbox.id));
}

struct live *registry_redeem(struct sandboxes *all, uint64_t ticket)
{
    WITH_LOCK(&all->lock);
    struct live *live = LIST_FIRST(bucket_of(all, ticket));

    while (live && registry_ticket(live) != ticket)
        live = LIST_NEXT(live, in_bucket);
    return live ? hold(live) : NULL;
}

struct sandbox *sandbox_find_any(struct sandboxes *all, struct slice id)
{
    WITH_LOCK(&all->lock);
    struct live *live = look_up(all, id);

    return live && live->stage == LIVE_PUBLISHED ? &hold(live)->sandbox : NULL;
}

struct sandbox *sandbox_find(struct sandboxes *all, struct slice id)
{
    struct sandbox *sandbox = sandbox_find_any(all, id);

    if (sandbox && live_of(sandbox)->depth != DEPTH_RUNNING)
        sandbox_release(&sandbox);
    return sandbox;
}

/* References to those that are published, newest first, and then NULL. */
static struct live **snapshot(struct sandboxes *all)
{
    WITH_LOCK(&all->lock);
    struct live **lives = xcalloc(all->count + 1, sizeof(struct live *));
    size_t count = 0;

    for (struct live *live = LIST_FIRST(&all->list); live; live = LIST_NEXT(live, in_all))
        if (live->stage == LIVE_PUBLISHED)
            lives[count++] = hold(live);
    return lives;
}

void registry_each(struct sandboxes *all, void (*visit)(struct sandboxes *, struct live *))
{
    _auto_free_ struct live **lives = snapshot(all);

    for (struct live **live = lives; *live; live++) {
        visit(all, *live);
        live_release(live);
    }
}

/* Anyone can start a search, and each match hashes, so it must not hold the lock. */
struct sandbox *sandbox_search(struct sandboxes *all,
                               bool (*matches)(const struct sandbox *sandbox, void *context),
                               void *context)
{
    _auto_free_ struct live **lives = snapshot(all);
    struct sandbox *found = NULL;

    for (struct live **live = lives; *live; live++) {
        if (!found && matches(&(*live)->sandbox, context))
            found = &(*live)->sandbox;
        else
            live_release(live);
    }
    return found;
}
