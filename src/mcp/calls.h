/* Tool calls under way, which their clients can cancel. Private to this folder. */
#pragma once

#include "mcp/server.h"

#define MCP_CALLS_PER_SESSION 16

/* The response to "tools/call", or NULL if it was cancelled. */
json_t *calls_perform(struct mcp_session *session, const struct mcp_message *request,
                      const struct mcp_client *client);
/* With a NULL `request_id`, all of the session's. */
void calls_cancel(const struct mcp_session *session, const json_t *request_id);
