/* What a sandbox was given at its start, and needs again to come back from disk:
 *
 *     envVars, volumeMounts, metadata    as in a create request; only the read-only paths of the
 * last lock                               a public key, if a customer holds a workspace's key
 *
 * It is stored sealed, because of the secrets among the variables. Most sandboxes have none. */
#pragma once

#include "sandbox/registry.h"
#include "workspace/mounts.h"

/* Adds a request's share to `setup`, which starts as an empty object or as a parent's. */
void setup_add(json_t *setup, json_t *env_vars, const json_t *metadata,
               const struct mount_plan *mounts);

int setup_store(struct sandboxes *all, const struct sandbox *sandbox, json_t *setup,
                struct error *err);
int setup_load(struct sandboxes *all, const struct sandbox *sandbox, json_t **ret_setup,
               struct error *err);

/* `owner` is the id of the sandbox or saved state that it belongs to. No bytes are `{}`. */
int setup_seal(struct vault *vault, const char *team_id, const char *owner, const json_t *setup,
               struct buffer *sealed, struct error *err);
int setup_unseal(struct vault *vault, const char *team_id, const char *owner, struct slice sealed,
                 json_t **ret_setup, struct error *err);
#define SETUP_SEALED_MAX (8 * MIB)

/* Memory may hold what was read from a workspace, so with a lock only the customer's key opens a
 * saved state. Without one, these copy the key as it is. */
int setup_lock_key(const json_t *setup, const uint8_t key[static DISK_KEY_SIZE],
                   struct buffer *locked, struct error *err);
int setup_unlock_key(const struct mount_plan *mounts, struct slice locked,
                     uint8_t ret_key[static DISK_KEY_SIZE], struct error *err);
#define SETUP_LOCKED_MAX (2 * DISK_KEY_SIZE)
