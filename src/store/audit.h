/* Who changed keys, secrets, credits and the like. An entry is committed with its change, and
 * nothing deletes it. */
#pragma once

#include "base/json.h"
#include "store/store.h"

struct audit_event {
    const char *team_id; /* NULL for what belongs to no team */
    const char *action;  /* such as "secret.create" */
    const char *subject; /* never a secret value */
};

/* Whom this thread acts for, such as "key" and its id. Until then it is "server". */
void audit_set_actor(const char *kind, const char *name);

/* Inside the transaction that makes the change. */
int audit_add(struct store *store, struct audit_event event, struct error *err);
/* store_run_durably(), with an entry if it changes any row. */
int audit_run(struct store *store, struct audit_event event, const char *sql,
              const struct store_value *args, struct error *err);

/* Appends to `entries` at most `limit` of those numbered above `after`, oldest first. With a NULL
 * `team_id`, everyone's. */
int audit_list(struct store *store, const char *team_id, int64_t after, int64_t limit,
               json_t *entries, struct error *err);
