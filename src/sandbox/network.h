/* The gateway's half of network policy: it reads what clients ask for, stores it, and keeps
 * egress told, through restarts of either. Safe from any thread, but not inside a transaction of
 * the store. A client's mistake is -EINVAL, and a request above the team's ceiling -EPERM. */
#pragma once

#include "sandbox/sandbox.h"
#include "vault/vault.h"

#define NETWORK_METADATA_KEY "areia.network"

struct network;
struct network_plan;

#define _auto_network_plan_ _cleanup_(network_plan_free)

/* At start-up. Refusals go to the logs in `sandboxes`. */
int network_start(const struct instance *instance, struct store *store, struct vault *vault,
                  struct sandboxes *sandboxes, struct network **ret_network, struct error *err);

/* Before a sandbox is made. `body` is the whole create request, `description` the template's, and
 * `brokered` what secrets_inject() filled, or NULL. */
int network_plan(struct network *network, const struct team *team, const json_t *body,
                 const json_t *description, const json_t *brokered, struct network_plan **ret_plan,
                 struct error *err);
/* For forks: the policy that a sandbox has now, with the placeholders that it was given. */
int network_plan_inherit(struct network *network, const struct team *team, const char *id,
                         struct network_plan **ret_plan, struct error *err);
/* PEM that the guest must trust, or NULL if nothing is intercepted. It belongs to the plan. */
const char *network_plan_ca_bundle(const struct network_plan *plan);
void network_plan_free(struct network_plan **plan);

/* Once the sandbox has its row. It does not wait for egress. Until then, nothing gets out. */
int network_attach(struct network *network, const struct network_plan *plan, const char *id,
                   struct error *err);
/* Once the sandbox has ended, before supervisor_forget(). Calling it twice does no harm. */
void network_detach(struct network *network, const char *id);

/* While a sandbox is on disk, egress lets go of it and its policy stays stored. `ret_ca_bundle` is
 * as network_plan_ca_bundle(), and is to be freed. */
void network_suspend(struct network *network, const char *id);
int network_resume(struct network *network, const struct sandbox *sandbox, char **ret_ca_bundle,
                   struct error *err);

/* Adds allowInternetAccess to `detail`, and the outbound fields to its "network" object. */
int network_describe(struct network *network, const char *id, json_t *detail, struct error *err);

/* Replaces the outbound fields by those of `body`. On return they are in force, and connections
 * that they forbid have been cut. */
int network_update(struct network *network, const struct team *team, const struct sandbox *sandbox,
                   const json_t *body, struct error *err);

/* After one of the team's secrets was changed or deleted: running sandboxes follow. */
void network_refresh_secrets(struct network *network, const char *team_id);

/* The hosts that a running or ended sandbox contacted, bytes moved and refusals. */
int network_record(struct network *network, const char *id, json_t **ret_record, struct error *err);
