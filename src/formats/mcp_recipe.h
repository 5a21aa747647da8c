/* The `mcp` option of a create: which servers the sandbox's MCP gateway runs, and how. The API
 * checks it, and the SDK then hands the same object to the program in guest/mcp. */
#pragma once

#include "base/json.h"

#define MCP_GATEWAY_NAME "mcp-gateway" /* of the program, and of the SDKs' template for it */
#define MCP_GATEWAY_PORT 50005
/* Tells the sandbox's programs where the gateway is, and its guest that there will be one. */
#define MCP_URL_VARIABLE "AREIA_MCP_URL"
#define MCP_SERVERS_MAX 64
#define MCP_NO_CATALOGUE "Docker's MCP catalogue is not supported"

/* It borrows from the option. */
struct mcp_recipe {
    const char *name;
    const char *repository; /* "OWNER/REPO" on GitHub, or NULL */
    const char *install;    /* or NULL */
    const char *run;
    json_t *variables; /* or NULL */
};

/* Returns how many servers there are. `option` may be NULL. */
int mcp_recipes_read(json_t *option, struct mcp_recipe recipes[static MCP_SERVERS_MAX],
                     struct error *err);
