/* The one way out of the registry for a sandbox that had a name. Private to this folder. */
#pragma once

#include "sandbox/registry.h"

/* Stores an end and lets go of what the sandbox held. Any thread that learns of an end calls it,
 * and the first cause stays. */
int sandbox_finish(struct sandboxes *all, const char *id, enum end_cause cause, int64_t unix_ms,
                   struct error *err);

/* Asks the supervisor, and finishes the sandbox if it has ended. */
int sandbox_refresh(struct sandboxes *all, const char *id, struct sandbox_status *ret_status,
                    struct error *err);

/* Kills one that no client has been told of. */
void sandbox_discard(struct sandboxes *all, const char *id);
