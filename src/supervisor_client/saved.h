/* Calls to the supervisor about saved states. The rules of client.h hold, at both isolation levels.
 *
 * A saved state is a sandbox's files, and usually its memory, at one instant: one encrypted image
 * that never changes. The caller names it and makes its key, and the supervisor keeps no copy, so
 * forgetting the key destroys it. It does not hold workspaces, and needs its template to stay.
 *
 *   write out   store the key, save, store that it is saved, supervisor_discard()
 *   resume      restore under the old id, store that it runs, delete
 *   fork        save, restore under new ids (at once, from several threads), delete
 *
 * The supervisor saves nothing by itself: before supervisor_stop(), the gateway must. */
#pragma once

#include "supervisor_client/client.h"

/* Saves a running or a frozen sandbox, which then goes on as it was, with its connections, whether
 * this works or not. The state exists whole or not at all. Meanwhile a freeze or a thaw is only
 * noted, and takes effect afterwards. `flags` are SAVE_*; `ret_bytes` may be NULL.
 *   -ENOTSUP a process cannot be checkpointed; the message says which and why
 *   -EBUSY it is being saved already   -EEXIST the name is taken   -ENOSPC the host is full */
int supervisor_save(const struct instance *instance, const char *id, const char *saved_id,
                    const uint8_t key[static DISK_KEY_SIZE], unsigned flags, uint64_t *ret_bytes,
                    struct error *err);

/* Ends a sandbox with no end to report. On return it is erased, and its id is free. */
int supervisor_discard(const struct instance *instance, const char *id,
                       struct sandbox_status *ret_status, struct error *err);

struct restoration {
    const char *saved_id;
    const uint8_t *key;
    const char *id;           /* NULL for a new one: a child, whose kernels are reseeded */
    struct sandbox_spec spec; /* as it was */
    int64_t timeout_ms;
    /* Needed for a state that has no memory. A new guest starts on the files, and wants what it
     * does after a create: its variables, and its workspaces mounted. */
    bool disk_only;
    /* Otherwise: the keys of the workspaces that it had. They are mounted where they were. */
    const struct saved_workspace *workspaces;
    size_t workspace_count;
};

/* Like supervisor_create(), and the new sandbox needs nothing more of the state. Its guest knows
 * the new id; connections to the outside have been reset. A failure leaves the state as it was.
 *   -ENOENT no such state   -EKEYREJECTED wrong key   -EEXIST the id is in use
 *   -ESTALE its template or a workspace is gone       -EPROTO saved by a newer Areia */
int supervisor_restore(const struct instance *instance, const struct restoration *restoration,
                       char ret_id[static SANDBOX_ID_SIZE], struct error *err);

/* One that is missing is no failure. Restores that have begun go on, unless it is transient. */
int supervisor_saved_delete(const struct instance *instance, const char *saved_id,
                            struct error *err);

/* Walks the saved states in order of name, from after = "" until -ENOENT. */
int supervisor_saved_next(const struct instance *instance, const char *after,
                          struct saved_status *ret_status, struct error *err);
