/* A sandbox's network: changing its policy, and reading its record. */
#include "sandbox/network.h"
#include "api/route.h"

static int update_network(struct api_call *call, struct error *err)
{
    _auto_sandbox_ struct sandbox *sandbox = NULL;

    int r = api_find_sandbox(call, &sandbox, err);
    return r < 0 ? r : network_update(call->network, &call->team, sandbox, call->body, err);
}

static int get_record(struct api_call *call, struct error *err)
{
    int r = api_check_sandbox(call, err);
    return r < 0 ? r : network_record(call->network, call->arguments[0], &call->reply, err);
}

const struct api_route network_routes[] = {
    {"PUT", "/sandboxes/{}/network", 204, update_network},
    {"GET", "/areia/v1/sandboxes/{}/network", 200, get_record},
    {0},
};
