/* Sends workspaces' changes to the object store. Without one these do nothing. */
#pragma once

#include "contract/transfer.h"
#include "workspace/workspace.h"

struct sync_outcome {
    bool is_mounted;
    int64_t held_ms; /* for which its writers may have waited */
    char stamp[TRANSFER_STAMP_SIZE];
};

/* Stores the image if it has changed. -ESTALE unless this node owns it and has the image. The
 * caller holds the turn of `id`. */
int sync_image(struct workspaces *all, const char *id, struct sync_outcome *ret_outcome,
               struct error *err);
/* Takes the turn itself. */
int sync_now(struct workspaces *all, const char *id, struct error *err);

/* Looks at it once a period, for as long as it is mounted and for a while after this call. */
void sync_watch(struct workspaces *all, const char *id);
/* Starts the threads, which first look at all that this node owns. */
int sync_start(struct workspaces *all, struct error *err);
