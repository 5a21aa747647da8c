/* In a cluster: finds the node that a request is for, and passes it there. */
#pragma once

#include "api/proxy_route.h"
#include "api/route.h"
#include "cluster/cluster.h"
#include "template/catalogue.h"

/* True if it has responded. False leaves the request, with its body unread, to this node. */
bool forward_if_remote(const struct api_call *services, struct http_exchange *exchange,
                       const struct proxy_route *route, struct portion *seat);

/* What a request that makes something asks of its node. From destination.c. */
struct destination {
    enum owned kind;
    char id[64]; /* unless it is "", the request goes to the owner of this, if that lives */
    bool is_placed;
    struct placement placement; /* borrows the three below */
    char root[TEMPLATE_NAME_SIZE], saved_id[TEMPLATE_SNAPSHOT_ID_SIZE], affinity[512];
};

/* Fills the zeroed `destination`, and takes the `seat` if that needs the caller's team. It fails
 * only if the team has its share of the node: what is wrong with a request is for its handler to
 * say. */
int destination_find(const struct api_call *services, struct http_exchange *exchange,
                     const struct proxy_route *route, struct portion *seat,
                     struct destination *destination, struct error *err);
/* Once its owner has proved dead: adds what the node that takes over must offer. */
void destination_for_heir(struct store *store, struct destination *destination);
