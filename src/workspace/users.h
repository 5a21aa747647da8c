/* What the store knows of the sandboxes that mount a workspace, or did. */
#pragma once

#include "workspace/catalogue.h"

/* -ETXTBSY if a pause or a snapshot would mount it again. */
int users_check_none_saved(struct store *store, const struct workspace *workspace,
                           struct error *err);
/* Whether a sandbox that had it ended within `duration_ms`, and no other has it. */
bool users_just_left(struct store *store, const struct workspace *workspace, int64_t duration_ms);
