/* Encryption under per-team keys. The store holds those keys sealed to the master key's public
 * half, so an open vault needs no master key, and does not notice when that one is rotated.
 * All calls are safe from any thread, but not from inside a transaction of the store. */
#pragma once

#include "base/buffer.h"
#include "vault/master.h"

struct store;
struct vault;

/* Unwraps the teams' keys. The caller wipes `keys` afterwards. */
int vault_open(struct store *store, const struct master_keys *keys, struct vault **ret_vault,
               struct error *err);
void vault_close(struct vault *vault);
struct store *vault_store(struct vault *vault);

/* What sealing adds to the length. */
#define VAULT_OVERHEAD 41

/* Both append to their buffer. `purpose` says what the bytes are, as in "network/SANDBOX_ID": they
 * open only for the same team and purpose, and are -EBADMSG otherwise. */
int vault_seal(struct vault *vault, const char *team_id, const char *purpose, struct slice plain,
               struct buffer *sealed, struct error *err);
int vault_unseal(struct vault *vault, const char *team_id, const char *purpose, struct slice sealed,
                 struct buffer *plain, struct error *err);
/* For what server_key_seal() made. */
int vault_unseal_for_server(struct vault *vault, const char *purpose, struct slice sealed,
                            struct buffer *plain, struct error *err);
