/* Which isolation level a new sandbox gets. */
#pragma once

#include "sandbox/sandbox.h"

#define ISOLATION_METADATA_KEY "areia.isolation"

/* Has the default templates' snapshots baked in the background, if any team's floor is microvm. */
int isolation_prepare(const struct instance *instance, struct store *store, struct error *err);

/* The server and the team each set a floor, which the metadata may raise. Asking for less is an
 * error. `metadata` may be NULL. */
int isolation_choose(const struct instance *instance, const struct team *team,
                     const json_t *metadata, uint32_t *ret_level, struct error *err);
