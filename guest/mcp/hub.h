/* Makes several MCP servers look like one. */
#pragma once

#include "formats/mcp_message.h"
#include "mcp/upstream.h"

struct hub {
    struct upstream *upstreams[MCP_SERVERS_MAX];
    size_t count;
};

/* The response to a request. */
json_t *hub_answer(const struct hub *hub, const struct mcp_message *request, struct caller *caller);
