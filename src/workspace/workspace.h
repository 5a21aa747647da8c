/* Persistent, encrypted folders. The store says whose each is and holds its sealed key; the
 * supervisor has its image. All calls are safe from any thread.
 *
 * `customer_key` is what the client sent in WORKSPACE_KEY_HEADER. It is never stored, and it is
 * ignored for a workspace that was made without one. A missing or wrong one is -EPERM; a damaged
 * image -EUCLEAN; a full host -ENOSPC; one that a sandbox must first let go of -ETXTBSY. */
#pragma once

#include "contract/instance.h"
#include "workspace/catalogue.h"

#define WORKSPACE_KEY_HEADER "X-Areia-Workspace-Key"
#define WORKSPACE_DEFAULT_MB 1024
#define WORKSPACES_PER_TEAM 10000
#define CHECKPOINTS_PER_WORKSPACE 100

struct keepers;
struct objects;
struct syncer;
struct vault;

struct workspaces {
    const struct instance *instance;
    struct store *store;
    struct vault *vault;
    struct keepers *keepers;
    struct objects *objects; /* NULL without an object store */
    int64_t team_mb;         /* for all of one team's, checkpoints included; 0 for no limit */
    struct syncer *syncer;
};

/* Removes what an interrupted create or delete left. The result lasts as long as the process. */
int workspaces_start(const struct instance *instance, struct store *store, struct vault *vault,
                     struct objects *objects, int64_t team_mb, struct workspaces **ret_all,
                     struct error *err);

int workspace_create(struct workspaces *all, const char *team_id, const char *name,
                     uint32_t size_mb, struct slice customer_key, struct workspace *ret_workspace,
                     struct error *err);
/* With its checkpoints and its key. */
int workspace_delete(struct workspaces *all, const struct workspace *workspace, struct error *err);
int workspace_grow(struct workspaces *all, struct workspace *workspace, uint32_t size_mb,
                   struct error *err);

struct workspace_key {
    uint8_t bytes[DISK_KEY_SIZE];
};

#define _auto_wipe_workspace_key_ _cleanup_(workspace_key_wipe)
void workspace_key_wipe(struct workspace_key *key);

/* Every use starts here, so this also brings the workspace to this node. Only mounting shows
 * whether the customer's key was right. */
int workspace_derive_key(struct workspaces *all, const struct workspace *workspace,
                         struct slice customer_key, struct workspace_key *ret_key,
                         struct error *err);
int workspace_mount(struct workspaces *all, const struct workspace *workspace,
                    const struct workspace_key *key, const char *sandbox_id, const char *path,
                    bool read_only, struct error *err);

int checkpoint_create(struct workspaces *all, const struct workspace *workspace, const char *name,
                      struct workspace *ret_checkpoint, struct error *err);
/* The workspace gets the checkpoint's files and size. The checkpoint stays. */
int checkpoint_restore(struct workspaces *all, struct workspace *workspace,
                       const struct workspace *checkpoint, struct error *err);
int checkpoint_delete(struct workspaces *all, const struct workspace *checkpoint,
                      struct error *err);
