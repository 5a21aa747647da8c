/* The control plane as a whole: every request that is not for a port of a sandbox. */
#pragma once

#include "builder/builder.h"
#include "cluster/membership.h"
#include "http/exchange.h"
#include "objects/objects.h"
#include "sandbox/pause/policy.h"
#include "sandbox/sandbox.h"
#include "vault/master.h"

struct api;
struct api_call;

struct api_settings {
    int64_t retention_days, retention_count, workspaces_mb;
    struct pause_settings pausing;
    struct master_settings master;
    struct builder_settings builder;
    struct cluster_settings cluster;
    struct objects_settings objects;
};

extern const struct option_spec api_options[];

/* Call it as root, before any thread exists. It reads the server's secrets, gives up root with
 * instance_become_gateway(), opens the store, adopts the supervisor's sandboxes and starts the
 * threads that watch them. The result lasts as long as the process, which may exit at any time.
 * `domain` is what clients put after "PORT-ID.", such as "localhost:7480". */
int api_start(const struct instance *instance, const struct api_settings *settings,
              const char *domain, struct api **ret_api, struct error *err);

/* A call with nothing of a request in it. */
const struct api_call *api_services(const struct api *api);
