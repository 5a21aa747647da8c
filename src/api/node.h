/* The gateway as a node of a cluster. On one machine none of this does anything. */
#pragma once

#include "api/route.h"
#include "cluster/membership.h"
#include "sandbox/seed.h"

/* Sets the call's `cluster`, which has not joined yet, and watches it for dead nodes. */
int node_open(struct api_call *call, const struct cluster_settings *settings, const char *folder,
              const struct seed *key, struct error *err);
/* Once all services run: starts the thread that follows what other nodes change. */
int node_follow(const struct api_call *services, struct error *err);

/* peer_calls.c: what gateways ask of each other. */
extern const struct api_route peer_routes[];

/* Leaves `ret_node_id` alone unless another node has the sandbox that signed this URL. */
void peers_find_signer(const struct api_call *services, const struct http_head *head,
                       char ret_node_id[static NODE_ID_SIZE]);
/* Has the team's sandboxes on other nodes follow a change of its secrets. */
void peers_refresh_secrets(const struct api_call *call);
/* Adds to `latest` what the owners of the sandboxes in `ids` answer to this same request. */
void peers_add_metrics(const struct api_call *call, struct slice ids, json_t *latest);
