/* A request for a sandbox: E2B's create body, checked against the team's limits. No I/O. */
#pragma once

#include "sandbox/record.h"

#define METADATA_MAX (64 * KIB)
#define ENV_VARS_MAX (512 * KIB)
/* Linux runs no program with a longer "NAME=value". */
#define ENV_VAR_MAX (128 * KIB - 1)

struct parent;

struct sandbox_request {
    const struct team *team;
    const char *key_id, *task_id; /* whom its time is charged to; either may be NULL */
    const json_t *body;
    const json_t *unfinished;    /* for a step of a build: the content of its template so far */
    const struct parent *parent; /* for a fork */
    struct slice idempotency_key;
    struct slice workspace_key;
    struct sandbox_spec spec;
    int64_t timeout_s;
    struct pause_policy policy;
    const char *secret_names; /* NULL if there are none */
    json_t *metadata, *env_vars, *ingress;
};

#define _auto_request_ _cleanup_(sandbox_request_free)

/* The caller has set `team`, `body`, the two keys and the default `timeout_s`. */
int sandbox_request_parse(struct sandbox_request *request, struct error *err);
/* Whether `env_vars` still fits, now that the secrets are in it. */
int sandbox_check_injected(const struct sandbox_request *request, struct error *err);
void sandbox_request_free(struct sandbox_request *request);

/* As json_read_int(), for seconds within the team's limit. A default above it is lowered. */
int sandbox_read_timeout(const json_t *body, const char *key, const struct team *team,
                         int64_t *timeout_s, struct error *err);
