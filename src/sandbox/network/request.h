/* A sandbox's network as its client asked for it. This is what is stored: a policy's document
 * (policy.h) that names secrets and holds none of their values. */
#pragma once

#include "network/policy.h"
#include "store/team.h"
#include "vault/vault.h"

#define REQUEST_VERSION 1

/* The arguments are those of network_plan(). */
int request_from_create(const struct team *team, const json_t *body, const json_t *description,
                        const json_t *brokered, json_t **ret_request, struct error *err);
/* Replaces the outbound fields, and takes the team's present ceiling. */
void request_update(json_t *request, const struct team *team, const json_t *body);

/* For a new request: whatever cannot be honoured is an error. */
int request_check(const json_t *request, struct vault *vault, const char *team_id,
                  struct policy **ret_policy, struct error *err);
/* The document for one that was accepted earlier, without the secrets that have gone since. */
json_t *request_resolve(const json_t *request, struct vault *vault, const char *team_id);

void request_describe(const json_t *request, json_t *detail);
