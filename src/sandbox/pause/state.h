/* Moves a sandbox between depths. Private to src/sandbox. To freeze or thaw, the supervisor acts
 * first and the store follows; after a crash in between, the sandbox counts as paused.
 *
 * Where a call takes a sandbox, its caller holds that one's `turn`. */
#pragma once

#include "sandbox/pause.h"
#include "sandbox/registry.h"

#define DAY_MS ((int64_t)24 * 60 * 60 * 1000)

/* Asks the supervisor, and brings it and the store to agree. One on disk counts as frozen. */
int pause_settle(struct sandboxes *all, struct live *live, struct sandbox_status *ret_status,
                 struct error *err);
/* The same, and -ESRCH if the sandbox has ended. */
int pause_settle_alive(struct sandboxes *all, struct live *live, struct error *err);
/* The same, and -EEXIST if it is paused. */
int pause_require_running(struct sandboxes *all, struct live *live, struct error *err);

int pause_freeze(struct sandboxes *all, struct live *live, bool keeps_memory, struct error *err);
/* From any depth. After a failure it is paused as it was. */
int pause_make_run(struct sandboxes *all, struct live *live, const struct resume_request *request,
                   struct error *err);
/* When a sandbox that is paused now is to be deleted; 0 for never. */
int64_t pause_expiry(const struct sandboxes *all, const struct live *live);

/* attachment.c */
void attachments_cut(struct live *live);

/* reconcile.c */
/* For one that is frozen. */
int pause_store_depth(struct sandboxes *all, const struct live *live, struct error *err);
/* Brings the supervisor and the store to agree about it, as soon as both answer. */
void pause_reconcile_later(const char *id);

/* disk.c */
int disk_write_out(struct sandboxes *all, struct live *live, bool keeps_memory, struct error *err);
/* Leaves the store as it is. After a failure, there may be a leftover. */
int disk_read_back(struct sandboxes *all, struct live *live, const struct resume_request *request,
                   struct error *err);
int disk_drop_leftover(struct sandboxes *all, struct live *live, struct error *err);
/* Adds what the sandbox used before it was last written out. */
int pause_add_past_usage(struct store *store, const char *id, struct sandbox_usage *usage,
                         struct error *err);

/* tend.c */
int pausing_start(struct sandboxes *all, struct error *err);
/* Starts the next round now. */
void pausing_nudge(struct sandboxes *all);
/* Writes it out if it is frozen. A failure is noted in its record. */
int pause_write_out(struct sandboxes *all, struct live *live, struct error *err);

/* stopping.c */
int stopping_listen(struct sandboxes *all, struct error *err);

/* snapshot.c */
int snapshots_expire(struct sandboxes *all, int64_t unused_since_unix_ms, struct error *err);
