/* A request in the store. It is sealed, because header rules and proxies may hold credentials. */
#pragma once

#include "sandbox/network/state.h"

int saved_seal(struct network *network, const char *team_id, const json_t *request, const char *id,
               struct buffer *sealed, struct error *err);
/* -ESRCH unless the sandbox is attached. */
int saved_load(struct network *network, const char *id, json_t **ret_request, struct error *err);
