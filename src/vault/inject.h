/* The two ways in which a secret's value leaves the vault. A mistake in what the client asked
 * for is -EINVAL, with a message that is fit to show. */
#pragma once

#include <jansson.h>

#include "vault/vault.h"

/* Sets a variable in the object `env` for each of the comma-separated `names`: "NAME" as it is
 * spelled there, or "VARIABLE=NAME". A secret that is bound to hosts gets a random placeholder
 * instead of its value, and {"name" (the whole item), "placeholder", "value", "hosts"} is appended
 * to the array `brokered`, which must never reach the sandbox. Such a value fits an HTTP header. */
int secrets_inject(struct vault *vault, const char *team_id, const char *names, json_t *env,
                   json_t *brokered, struct error *err);

/* Appends `text`, a header's value for `host` (or *.DOMAIN), with each ${e2b.secrets.NAME}
 * replaced. Each value that was used is appended to the array `used`, so that it can be masked in
 * replies. A secret that is bound to other hosts is refused. */
int secrets_expand(struct vault *vault, const char *team_id, const char *host, const char *text,
                   struct buffer *expanded, json_t *used, struct error *err);
