/* The sandboxes in memory. Private to this folder.
 *
 *     registry_reserve()   it counts against its team's limit, and holds its idempotency key
 *     registry_name()      the supervisor has made it, and its end can be reported
 *     registry_publish()   clients can find it
 *     registry_remove()    at any point after the first
 */
#pragma once

#include <sys/queue.h>

#include "base/thread.h"
#include "sandbox/meter.h"
#include "sandbox/record.h"

#define REGISTRY_BUCKETS 4096

struct live {
    struct sandbox sandbox; /* first, so that a pointer to one is a pointer to the other */
    struct idempotency idempotency;
    _Atomic unsigned references;

    /* Under the registry's lock. */
    enum {
        LIVE_RESERVED,
        LIVE_NAMED,
        LIVE_PUBLISHED,
        LIVE_REMOVED
    } stage;
    LIST_ENTRY(live) in_all, in_bucket;
    bool is_counted; /* against its team's limit of running sandboxes */

    pthread_mutex_t turn; /* held through each change of these; it comes before any other lock */
    struct pause_policy policy;
    _Atomic enum depth depth;
    _Atomic int64_t deadline_unix_ms, paused_unix_ms;
    char saved_id[SAVED_ID_SIZE]; /* while it is on disk */
    _Atomic int spare_fd; /* the connection that booted its guest, until a request takes it */
    _Atomic bool has_ended, has_moved; /* one that has moved to another node has ended here */

    pthread_mutex_t lock; /* for the rest, and for its journals */
    LIST_HEAD(, attachment) attachments;
    struct meter meter;
    int log_fd;
    int64_t logged_unix_ms;
    int64_t log_spent_ms; /* see BURST_LINES */
    size_t lines_dropped;
    _Atomic bool sampled;
    _Atomic bool is_resting; /* its last sample found it idle, and no request has come since */
    int64_t cpu_since_ms;
    uint64_t cpu_ns;
};

LIST_HEAD(live_list, live);

struct sandboxes {
    const struct instance *instance;
    struct store *store;
    struct cluster *cluster;
    struct objects *objects;
    const struct ledger *ledger;
    struct vault *vault;
    struct workspaces *workspaces;
    struct network *network;
    struct seed seed;
    int64_t retention_ms, retention_count;
    struct pause_settings pausing;
    _Atomic bool is_stopping, is_draining;
    int tend_fd;             /* an eventfd that wakes the thread of pause/tend.c */
    _Atomic bool has_litter; /* a saved state that nothing needs any more */
    int journal_fd;
    int log_epoll_fd;

    pthread_mutex_t lock;
    pthread_cond_t settled; /* one was published or removed */
    size_t count;
    struct live_list list, buckets[REGISTRY_BUCKETS];
    LIST_HEAD(, line) lines; /* see admission.c */
};

#define _auto_live_ _cleanup_(live_release)

/* A reference to a new entry, from a record that need not have its id yet. */
struct live *live_new(const struct record *record);
void live_release(struct live **live);
struct live *live_of(const struct sandbox *sandbox);

/* Returns 0; or 1 and the running sandbox that an equal request made, having waited for it if
 * need be. -EDQUOT if the team has `limit` already; -EEXIST if the key is another request's. */
int registry_reserve(struct sandboxes *all, struct live *live, int64_t limit,
                     struct sandbox **ret_earlier, struct error *err);
/* As registry_reserve(), for one that runs already and so cannot be refused. */
void registry_add(struct sandboxes *all, struct live *live);
/* Counts a paused one as running again. -EDQUOT if its team has `limit` others. */
int registry_readmit(struct sandboxes *all, struct live *live, int64_t limit, struct error *err);
/* The sandboxes that hold a place on the host: `own` are the team's, with those of its starts that
 * came before `live`, and `others` are other teams'. */
struct census {
    size_t own, others;
};
struct census registry_census(struct sandboxes *all, const struct live *live);
void registry_set_counted(struct sandboxes *all, struct live *live, bool is_counted);
void registry_name(struct sandboxes *all, struct live *live, const char *id);
void registry_publish(struct sandboxes *all, struct live *live);
void registry_remove(struct sandboxes *all, struct live *live);

/* A reference to one that is named or published, or NULL. */
struct live *registry_find(struct sandboxes *all, struct slice id);
/* A number that stands for a sandbox where there is no room for its id, and that is safe to use
 * after the sandbox is gone. */
uint64_t registry_ticket(const struct live *live);
struct live *registry_redeem(struct sandboxes *all, uint64_t ticket);
/* Calls `visit`, with no lock held, for each that is published, paused or not. */
void registry_each(struct sandboxes *all, void (*visit)(struct sandboxes *, struct live *));
