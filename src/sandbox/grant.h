/* A sandbox's leave to call models on its team's budget.
 *
 * Its code connects to an address that exists nowhere. Egress takes that connection to a socket of
 * the gateway's, and first writes the sandbox's id there, with its NUL. So the sandbox holds no
 * credential: it is known by where the connection came from. */
#pragma once

#include "ledger/ledger.h"
#include "sandbox/sandbox.h"

#define GRANT_METADATA_KEY "areia.models"

struct grant {
    struct payer payer;
    char *models; /* "*", or names with commas between them; to be freed */
};

/* For a new sandbox: checks the metadata, and adds the variables that OpenAI's clients read. */
int grant_prepare(const json_t *metadata, json_t *env_vars, struct error *err);
/* -EPERM unless the sandbox runs and has a grant. */
int grant_find(struct sandboxes *all, const char *id, struct grant *ret_grant, struct error *err);
bool grant_covers(const struct grant *grant, struct slice model);
