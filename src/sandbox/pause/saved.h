/* Saved states as the store knows them: whose each is, what it is for, and its sealed key. The row
 * comes before the supervisor's image and goes before it too, so an image without a row is litter.
 */
#pragma once

#include "objects/saved_use.h"
#include "sandbox/pause/setup.h"
#include "supervisor_client/saved.h"

struct saved {
    char id[SAVED_ID_SIZE];
    enum saved_use use;
    bool has_memory;
    uint64_t bytes;
};

/* Saves a running or frozen sandbox, whose turn the caller holds, as `use` and `has_memory` say.
 * Unless saved_keep() follows, the next gateway deletes the state. */
int saved_take(struct sandboxes *all, const struct sandbox *sandbox, struct saved *saved,
               struct error *err);
/* Call it in a transaction, with whatever comes to refer to the state. */
int saved_keep(struct store *store, const struct saved *saved, struct error *err);
/* Destroys the key, and then the image. A failure is logged, and a later sweep makes up for it. */
void saved_destroy(struct sandboxes *all, const char *saved_id);
/* As saved_destroy(), but within a second and off the caller's path. */
void saved_abandon(struct sandboxes *all, const struct saved *saved);

/* Destroys the states that nothing refers to any more. */
int saved_sweep(struct sandboxes *all, struct error *err);
/* At start-up: also those that the last gateway did not finish. */
int saved_sweep_unfinished(struct sandboxes *all, struct error *err);
/* Removes the images that have no row, as after the deletion of a team. Each call looks at a few,
 * and keeps its place in `after`, which starts empty. */
int saved_sweep_images(struct sandboxes *all, char after[static SAVED_ID_SIZE], struct error *err);

/* -EDQUOT if the team may keep no more paused sandboxes and snapshots. */
int saved_check_quota(struct sandboxes *all, const char *team_id, struct error *err);

/* A saved state with its keys at hand. Several threads may restore from one. */
struct revival {
    char saved_id[SAVED_ID_SIZE];
    struct sandbox_spec spec;
    bool has_memory;
    json_t *setup;
    struct mount_plan mounts;
    uint8_t key[DISK_KEY_SIZE];
};

#define _auto_revival_ _cleanup_(revival_free)

/* `revival` starts zeroed. -EPERM for another team's state, or for a wrong `workspace_key`. */
int revival_open(struct sandboxes *all, const char *saved_id, const char *team_id,
                 struct slice workspace_key, struct revival *revival, struct error *err);
void revival_free(struct revival *revival);
/* Starts a sandbox under `id`, or under a new id if that is empty. Its workspaces are mounted.
 * Unless the state `has_memory`, its guest still has to be booted. */
int revival_restore(struct sandboxes *all, const struct revival *revival, int64_t timeout_ms,
                    char id[static SANDBOX_ID_SIZE], struct error *err);

/* The number is the version of the format. */
#define SAVED_KEY_PURPOSE "saved-key-1/%s"
