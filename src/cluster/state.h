/* What the parts of the cluster share. Private to this folder. */
#pragma once

#include <openssl/ssl.h>

#include "base/thread.h"
#include "cluster/membership.h"

#define WATCHERS_MAX 8
#define IDLE_PEERS_MAX 256

#define DATABASE_NOW_MS "CAST(extract(epoch FROM clock_timestamp()) * 1000 AS BIGINT)"
#define NODE_IS_DEAD "2"
#define NODE_COLUMNS                                                               \
    "nodes.id, nodes.name, address, state, epoch, lease_end_ms - " DATABASE_NOW_MS \
    ", " DATABASE_NOW_MS " - renewed_ms, nodes.sandboxes, room, free_mb, isolations"
#define NODE_COLUMN_COUNT 11

struct idle_peer {
    struct stream stream;
    char node_id[NODE_ID_SIZE];
    int64_t since;
};

struct cluster {
    struct cluster_setup setup;
    struct store *lease_store; /* a connection of its own, which waits for nobody */
    char name[NODE_NAME_SIZE], address[NODE_ADDRESS_SIZE];
    int64_t epoch;
    _Atomic int64_t steady_since; /* renewals have succeeded since then; NO_DEADLINE if not */
    struct cluster_watcher watchers[WATCHERS_MAX];
    size_t watcher_count;

    SSL_CTX *tls;
    int listener;
    pthread_t peer_thread;
    pthread_mutex_t lock; /* for the idle connections */
    struct idle_peer idle[IDLE_PEERS_MAX];
    size_t idle_count;
};

/* nodes.c */
struct node node_of_row(const struct store_value *row);
/* Makes it on first use. */
int node_load_self(const char *folder, struct error *err);

/* identity.c: a context for both ends, with a new key that the cluster's authority has signed. */
int identity_make(const unsigned char authority_key[static CLUSTER_KEY_SIZE], const char *node_id,
                  SSL_CTX **ret_context, struct error *err);

/* peers.c. An address is IP:PORT, with brackets around an IPv6 one. Sets the cluster's own. */
int peers_listen(struct cluster *cluster, const char *address, struct error *err);

/* burial.c */
int bury_if_dead(struct cluster *cluster, const char *node_id, struct error *err);
void *bury_forever(void *context); /* a thread, for a struct cluster */
