/* The nodes that share one PostgreSQL database. On one machine the cluster is NULL: every function
 * here takes that, does no I/O for it, and answers "this node". Safe from any thread.
 *
 * A node holds a lease, by the database's clock, and what it owns is covered by that one lease.
 * If it cannot renew, its supervisor ends its sandboxes and its gateway before the lease runs out.
 * Another node then declares it dead, after which it can only join again, with a higher epoch. */
#pragma once

#include "base/tcp.h"
#include "http/client.h"
#include "http/exchange.h"
#include "store/store.h"

#define NODE_ID_SIZE 22
#define NODE_NAME_SIZE 64
#define NODE_ADDRESS_SIZE TCP_ADDRESS_SIZE
/* The id of a single machine. It keeps it when `areia migrate` makes it the first node. */
#define NODE_LOCAL "local"

#define NODE_RENEWAL_MS 1000
/* After this long without a renewal a node is given nothing new, though it is not dead yet. */
#define NODE_SILENCE_MS 5000

struct cluster;

/* The values are stored. */
enum node_state {
    NODE_ACTIVE,
    NODE_DRAINING, /* it serves, but is given nothing new */
    NODE_DEAD,
};

struct node {
    char id[NODE_ID_SIZE]; /* stays with its data folder */
    char name[NODE_NAME_SIZE];
    char address[NODE_ADDRESS_SIZE]; /* where other nodes call it, as IP:PORT */
    enum node_state state;
    int64_t epoch;         /* a fencing token: it grows each time the node returns from the dead */
    int64_t lease_left_ms; /* negative once it has run out */
    int64_t silent_ms;     /* since its last renewal */
    int64_t sandboxes, room, free_mb; /* running; how many more it takes; memory */
    unsigned isolations;              /* a bit for each enum isolation that it offers */
};

/* The id of the node that this process is, for rows that name their owner. */
const char *node_self(void);
bool cluster_is_self(const struct cluster *cluster, const struct node *node);
bool node_is_responsive(const struct node *node);

/* For operators' commands too, so they take a store, which must be on PostgreSQL. The first
 * returns the number of nodes, dead ones included, in an array to be freed. */
int nodes_list(struct store *store, struct node **ret_nodes, struct error *err);
/* By id or name. -ENOENT if there is none. */
int node_find(struct store *store, const char *which, struct node *ret_node, struct error *err);
/* The state outlasts restarts. -ESRCH for a dead node. */
int node_set_draining(struct store *store, const char *id, bool draining, struct error *err);

/* What a node can own, and the column that says so. */
enum owned {
    OWNED_SANDBOX,     /* sandboxes.node */
    OWNED_WORKSPACE,   /* workspaces.node */
    OWNED_TASK,        /* tasks.owner */
    OWNED_BUILD,       /* template_builds.node */
    OWNED_TEMPLATE,    /* that of its latest build */
    OWNED_SAVED_STATE, /* saved_states.node */
    OWNED_NODE,        /* itself */
};

/* Returns 1 and the owner if that is another node, which may be dead. Returns 0 if it is this
 * one, or if there is no owner or no such thing. It checks no team: the owner does. */
int cluster_owner(struct cluster *cluster, enum owned kind, const char *id, struct node *ret_node,
                  struct error *err);

struct placement {
    const char *template_root; /* nodes that have it are preferred; may be NULL */
    const char *saved_id;      /* optional: the node that saved it is preferred instead */
    bool needs_root;
    uint32_t isolation;
    int64_t memory_mb;
    bool elsewhere;          /* not on this node */
    const char *affinity;    /* optional: equal texts get the same node, while it has room */
    const char *unreachable; /* optional: the ids of nodes to leave out */
};

/* Returns 1 and another node, or 0 for this one. -EBUSY if none is fit. */
int cluster_place(struct cluster *cluster, const struct placement *wanted, struct node *ret_node,
                  struct error *err);

/* Passes a request whose body is unread to `node`, which serves it itself, and its response back.
 * After a failure the caller responds, unless the exchange's progress says that that has begun.
 * -EHOSTUNREACH if it may be sent again. */
int cluster_forward(struct cluster *cluster, const struct node *node,
                    struct http_exchange *exchange, struct error *err);
/* A call of our own, as http_call(). Only nodes reach the routes under CLUSTER_PATH. */
int cluster_call(struct cluster *cluster, const struct node *node,
                 const struct http_request *request, struct buffer *body, int64_t deadline,
                 struct error *err);
#define CLUSTER_PATH "/areia/node/"
/* Whether the request that this thread serves came from a node. */
bool cluster_serves_peer(void);
/* Whether the client used TLS, with this node or with the one that passed its request on. */
bool cluster_client_is_secure(const struct http_exchange *exchange);

struct cluster_watcher {
    /* `node_id` has been declared dead, and has stopped. Runs on some node, or on this one as it
     * returns, and again until all watchers succeed; the node cannot return before. Each watcher
     * runs inside a transaction of the cluster's store, so it must be quick and only use that. */
    int (*node_died)(void *context, const char *node_id, struct error *err);
    /* Renewals have failed for a while, and this node stops in `left_ms` unless one succeeds. */
    void (*lease_running_out)(void *context, int64_t left_ms);
    void *context;
};

/* Either function may be NULL. Call it before cluster_join() of membership.h. */
void cluster_watch(struct cluster *cluster, const struct cluster_watcher *watcher);
