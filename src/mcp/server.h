/* The Model Context Protocol's methods, apart from any transport. */
#pragma once

#include "mcp/session.h"

struct mcp_client {
    /* Called about once a second during a long call, which stops if it is false. */
    bool (*is_waiting)(void *context);
    void *context;
};

bool mcp_speaks(struct slice version);

/* The response, or NULL if none is due. "initialize" gives the session an id if it has none. */
json_t *mcp_answer(struct mcp_session *session, const struct mcp_message *message,
                   const struct mcp_client *client);

/* Cancels the session's calls, and ends it with its sandbox. */
int mcp_hang_up(struct mcp_session *session, struct error *err);
