/* A team's named secrets. What describes one is E2B's Secret object, which never holds the value.
 * A `selector` is an id, or a name in any case; an unknown one is -ENOENT. Every change is on the
 * disk when its call returns, and leaves no trace of the value that it replaced. */
#pragma once

#include "base/json.h"
#include "vault/vault.h"

#define SECRETS_PER_TEAM_MAX 10000
#define SECRET_NAME_MAX 128
#define SECRET_VALUE_MAX (64 * KIB)
#define SECRET_REFERENCE_PREFIX "${e2b.secrets."

struct secret_change {
    const char *value;
    json_t *metadata; /* an object of strings; NULL leaves it as it is */
    bool randomized;  /* at creation: it is referred to by a random stand-in, never by its name */
};

int secret_check_name(const char *name, struct error *err);
/* A secret that is bound to hosts travels in HTTP headers, so less is allowed. */
int secret_check_value(struct slice value, bool bound, struct error *err);

int secret_create(struct vault *vault, const char *team_id, const char *name,
                  const struct secret_change *change, json_t **ret_secret, struct error *err);
int secret_update(struct vault *vault, const char *team_id, const char *selector,
                  const struct secret_change *change, json_t **ret_secret, struct error *err);
int secret_delete(struct vault *vault, const char *team_id, const char *selector,
                  struct error *err);
int secret_describe(struct vault *vault, const char *team_id, const char *selector,
                    json_t **ret_secret, struct error *err);
/* An array of up to `limit` secrets whose names come after `after`, in order. */
int secret_list(struct vault *vault, const char *team_id, const char *after, int64_t limit,
                json_t **ret_secrets, struct error *err);

/* For inject.h alone. Appends the value, and gives the hosts as binding_parse() does. */
int secret_reveal(struct vault *vault, const char *team_id, struct slice reference,
                  struct buffer *value, json_t **ret_hosts, struct error *err);
