/* Keys that a team makes for itself. Such a key has no more reach than the operator's key that made
 * it: it makes no keys, it is revoked with its maker, and it cannot escape the maker's cap. */
#pragma once

#include "base/json.h"
#include "store/team.h"

/* -EPERM if `maker` was itself made this way. */
int made_key_add(struct store *store, const struct key_holder *maker, const char *key,
                 const char *label, struct error *err);
/* A key may revoke itself and those that it made. */
int made_key_revoke(struct store *store, const struct key_holder *holder, const char *id,
                    struct error *err);
/* Appends the team's keys in force, whoever made them. */
int made_key_list(struct store *store, const char *team_id, json_t *keys, struct error *err);
/* The key that is charged: its maker if only that has a cap, and otherwise itself. */
int made_key_payer(struct store *store, const struct key_holder *holder,
                   char ret_id[static API_KEY_ID_SIZE], struct error *err);
