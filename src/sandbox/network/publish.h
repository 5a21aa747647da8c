/* Tells egress the policies, each under its team's ceiling of the moment. A sandbox whose policy
 * cannot be sent loses its network, and the others keep theirs. */
#pragma once

#include "sandbox/network/state.h"

/* Starts a thread that passes changed ceilings on: `areia team set` only writes to the store. */
int publish_watch_ceilings(struct network *network, struct error *err);

/* For a sandbox whose network a passing failure has taken. */
void publish_later(const char *id);

/* The rest need the channel's lock. */

void publish_document(struct network *network, const char *id, const char *team_id,
                      json_t *document);
/* The stored request, with the present values of its secrets. */
void publish_saved(struct network *network, const char *id, const char *team_id);
void publish_removal(struct network *network, const char *id);
/* For one team, or with "" for all. Returns the number of sandboxes. */
int publish_team(struct network *network, const char *team_id, struct error *err);
/* For a new connection, which then drops all other sandboxes. `context` is the network. */
int publish_everything(void *context, struct error *err);

/* Once egress has answered, or has gone and taken every connection with it, all that was sent
 * before is in force. */
int publish_await_effect(struct network *network, struct error *err);
