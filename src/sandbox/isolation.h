/* Which isolation level a new sandbox gets. */
#pragma once

#include "sandbox/sandbox.h"

#define ISOLATION_METADATA_KEY "areia.isolation"

/* The server and the team each set a floor, which the metadata may raise. Asking for less is an
 * error. `metadata` may be NULL. */
int isolation_choose(const struct instance *instance, const struct team *team,
                     const json_t *metadata, uint32_t *ret_level, struct error *err);
