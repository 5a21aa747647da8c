/* A create request's `volumeMounts` and read-only paths. */
#pragma once

#include "base/json.h"
#include "workspace/workspace.h"

#define READ_ONLY_METADATA_KEY "areia.readonly"
#define MOUNTS_MAX 16

struct mount_plan {
    size_t count;
    struct {
        struct workspace workspace;
        struct workspace_key key;
        const char *path;
        bool read_only;
    } mounts[MOUNTS_MAX];
    json_t *read_only_paths; /* those that are not a mount's */
    json_t *listed;          /* [{name, path}], as a sandbox's details give them */
};

/* Finds the workspaces and their keys. The plan starts zeroed, and borrows from `body`. */
int mount_plan_make(struct workspaces *all, const char *team_id, const json_t *body,
                    struct slice customer_key, struct mount_plan *plan, struct error *err);
/* Call it before any tenant code can run in the sandbox. */
int mount_plan_apply(struct workspaces *all, const struct mount_plan *plan, const char *sandbox_id,
                     struct error *err);
void mount_plan_free(struct mount_plan *plan);
