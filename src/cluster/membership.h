/* How a gateway becomes a node, and stays one. */
#pragma once

#include "base/options.h"
#include "cluster/cluster.h"
#include "http/server.h"

#define CLUSTER_KEY_SIZE 32

struct cluster_settings {
    const char *name, *address;
    int64_t lease_s;
    bool gateway_only;
};

extern const struct option_spec cluster_options[];

/* What this node has to offer. */
struct node_offer {
    int64_t sandboxes, room, free_mb;
    unsigned isolations;
    char templates[4 * KIB]; /* the built-in ones, each between commas */
};

struct cluster_setup {
    struct cluster_settings settings;
    struct store *store;
    const char *folder, *url; /* as for store_open_at() */
    const unsigned char *key; /* CLUSTER_KEY_SIZE bytes that all nodes have, and nobody else */

    /* Both are called for each renewal. `fence` must see to it that this node stops at `deadline`,
     * whatever becomes of this process, unless it is called again. */
    int (*measure)(const void *context, struct node_offer *offer, struct error *err);
    int (*fence)(const void *context, int64_t deadline, struct error *err);
    const void *context;
};

/* Gives NULL unless the store is shared. The result lasts as long as the process. */
int cluster_open(const struct cluster_setup *setup, struct cluster **ret_cluster,
                 struct error *err);
/* Takes a lease, and starts the threads that renew it and that look for dead nodes. */
int cluster_join(struct cluster *cluster, struct error *err);
/* Serves other nodes' requests, on a thread, until `stop_fd` is readable. */
int cluster_serve(struct cluster *cluster, const struct http_service *service, int stop_fd,
                  struct error *err);

/* Stops that, and waits for the requests under way as http_serve() does. */
void cluster_finish_serving(struct cluster *cluster, int stop_fd);

/* Makes the store in `folder` that of the node NODE_LOCAL. */
int node_keep_local_id(const char *folder, struct error *err);
