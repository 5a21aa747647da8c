/* Teams' keys as the store holds them: each in a sealed box that the master key opens. */
#pragma once

#include "store/team.h"
#include "vault/master.h"

#define TEAM_KEY_SIZE 32

struct team_key {
    char team_id[TEAM_ID_SIZE];
    unsigned char bytes[TEAM_KEY_SIZE];
};

/* In memory that is kept out of swap and core dumps, and wiped when it is freed. */
struct keyring {
    struct team_key *keys;
    size_t count, capacity;
};

void keyring_free(struct keyring *ring);

/* Unwraps every team's key. A new store takes the first of `masters` as its master key. */
int team_keys_load(struct store *store, const struct master_keys *masters, struct keyring *ring,
                   struct error *err);
/* Makes and stores a team's key, and appends it to `ring`. It needs no master key. */
int team_key_create(struct store *store, const char *team_id, struct keyring *ring,
                    struct error *err);

/* Appends the key that another node has made since the others were loaded. Returns 1, or 0 if there
 * is none. */
int team_key_fetch(struct store *store, const char *team_id, const struct team_key *server_key,
                   struct keyring *ring, struct error *err);

/* Puts all keys under the first of `masters` in one transaction, and purges their old wrappings.
 * Returns 1, or 0 if they were under that one already. */
int team_keys_rewrap(struct store *store, const struct master_keys *masters, struct error *err);
/* For when the master key is lost: deletes the keys, and the secrets that they protected. */
int team_keys_discard(struct store *store, struct error *err);
