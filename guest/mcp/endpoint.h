/* MCP's streamable HTTP transport, behind a bearer token. */
#pragma once

#include "http/exchange.h"
#include "mcp/hub.h"

struct endpoint {
    struct hub hub;
    const char *token;
};

/* `context` is the endpoint. */
void endpoint_handle(struct http_exchange *exchange, void *context);
