/* The one way out of the registry for a sandbox that had a name. Private to this folder. */
#pragma once

#include "sandbox/lifecycle.h"
#include "sandbox/registry.h"

/* Enters one that the store says is this node's, and that the registry lacks. */
int sandbox_adopt(struct sandboxes *all, const struct record *record, struct error *err);

/* Stores an end and lets go of what the sandbox held. Any thread that learns of an end calls it,
 * and the first cause stays. */
int sandbox_finish(struct sandboxes *all, const char *id, enum end_cause cause, int64_t unix_ms,
                   struct error *err);

/* The cause in its record, without asking the supervisor. */
enum end_cause sandbox_stored_cause(struct sandboxes *all, const char *id);

/* As supervisor_status(), but one that the supervisor does not know ended with the host. */
int sandbox_ask_supervisor(struct sandboxes *all, const char *id, struct sandbox_status *ret_status,
                           struct error *err);
/* Asks the supervisor, and stores what is new: an end, or a pause at the deadline. */
int sandbox_refresh(struct sandboxes *all, const char *id, struct sandbox_status *ret_status,
                    struct error *err);

/* Ends a running or paused one, whose turn the caller holds. */
int sandbox_end_as(struct sandboxes *all, struct live *live, enum end_cause cause,
                   struct error *err);

/* Kills one that no client has been told of. */
void sandbox_discard(struct sandboxes *all, const char *id);
