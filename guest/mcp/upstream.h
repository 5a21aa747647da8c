/* One MCP server on standard input and output, which all of the gateway's clients share. */
#pragma once

#include "formats/mcp_recipe.h"

#define MESSAGE_MAX (64 * MIB)
#define NEWEST_REVISION "2025-11-25"

struct upstream;

/* Whoever waits for an answer. Both functions run on the thread that waits. */
struct caller {
    void (*notify)(struct caller *caller, const json_t *notification);
    bool (*has_left)(struct caller *caller);
};

/* Starts the server and shakes hands with it. It lasts as long as the gateway, and so must
 * `recipe`. */
int upstream_open(const struct mcp_recipe *recipe, int64_t deadline, struct upstream **ret_upstream,
                  struct error *err);
const char *upstream_name(const struct upstream *upstream);
bool upstream_offers(const struct upstream *upstream, const char *capability);

/* Starts the server again if it has ended. The response holds a result or the server's error.
 * -ECANCELED if the caller has left. */
int upstream_call(struct upstream *upstream, const char *method, const json_t *params,
                  struct caller *caller, json_t **ret_response, struct error *err);
