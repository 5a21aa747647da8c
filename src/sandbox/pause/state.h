/* Moves a sandbox between depths. Private to src/sandbox. The supervisor acts first and the store
 * follows, so after a crash pause_settle() has only to believe the supervisor.
 *
 * Callers hold the sandbox's `turn`. */
#pragma once

#include "sandbox/pause.h"
#include "sandbox/registry.h"

/* Asks the supervisor, and stores a pause, a resume or an end that the gateway had missed. */
int pause_settle(struct sandboxes *all, struct live *live, struct sandbox_status *ret_status,
                 struct error *err);
/* The same, and -ESRCH if the sandbox has ended. */
int pause_settle_alive(struct sandboxes *all, struct live *live, struct error *err);

int pause_note_frozen(struct sandboxes *all, struct live *live, int64_t unix_ms, struct error *err);
int pause_note_running(struct sandboxes *all, struct live *live, int64_t timeout_ms,
                       struct error *err);

void attachments_cut(struct live *live);
