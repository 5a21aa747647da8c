/* A sandbox's network record over all its runs. Egress reports each run when it lets go. */
#pragma once

#include "base/json.h"
#include "store/store.h"

int tally_store(struct store *store, const char *id, const json_t *run, struct error *err);
/* What is stored, and unless the sandbox has ended, `current` on top. */
int tally_load(struct store *store, const char *id, const json_t *current, json_t **ret_record,
               struct error *err);
