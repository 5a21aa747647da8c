/* What a sandbox did, as seen from outside it. A receipt lasts as long as the sandbox's record.
 * Safe from any thread, but not inside a transaction of the store. */
#pragma once

#include "sandbox/record.h"

/* Notes the secrets that a sandbox is about to get the use of: those in `injected`, the list for
 * secrets_inject(), and those that the header rules in `network` refer to. Either may be NULL. */
int receipt_note_secrets(struct store *store, const char *id, const char *injected,
                         const json_t *network, struct error *err);

/* A fork has the use of its parent's. */
int receipt_inherit_secrets(struct store *store, const char *id, const char *parent_id,
                            struct error *err);

/* Between supervisor_await_end() and supervisor_forget(). Calling it twice does no harm. */
int receipt_store(struct sandboxes *all, const struct sandbox_status *status, struct error *err);

/* Adds "usage", "files", "network" and "secrets" to `receipt`. For a sandbox that has only just
 * ended it waits for the teardown, and is -EAGAIN if that takes long. */
int receipt_describe(struct sandboxes *all, const struct record *record, json_t *receipt,
                     struct error *err);
