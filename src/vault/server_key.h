/* Encryption for what belongs to no team. Sealing takes only the public half of the server's key,
 * so a command can do it without the master key. vault_unseal_for_server() is the way back. */
#pragma once

#include "vault/team_key.h"

/* Stands for the server where a team's id would. */
#define SERVER_KEY_OWNER "server"

/* Both append to their buffer. `purpose` is as for vault_seal(). */
int server_key_seal(struct store *store, const char *purpose, struct slice plain,
                    struct buffer *sealed, struct error *err);
int server_key_unseal(const struct team_key *key, const char *purpose, struct slice sealed,
                      struct buffer *plain, struct error *err);

/* Stores the public half, once the key itself is stored. */
int server_key_publish(struct store *store, const struct team_key *key, struct error *err);
