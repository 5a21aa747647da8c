/* A team's limit of running sandboxes, across a cluster. On one machine the registry keeps it, and
 * these add no query. */
#pragma once

#include "store/team.h"

/* -EDQUOT if the team has its limit. It spares the work of a start that would be refused. */
int quota_check(struct store *store, const struct team *team, struct error *err);

/* These stand around the change that makes a sandbox count, as store_begin() and store_end(). */
int quota_begin(struct store *store, const struct team *team, struct error *err);
int quota_end(struct store *store, int result, struct error *err);

int fail_quota(struct error *err, int64_t limit);
