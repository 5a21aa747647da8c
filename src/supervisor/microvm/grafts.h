/* Workspaces and read-only paths of a VM. Each is grafted into its shell, which is what binds the
 * VM, and noted on the shell's disk, out of the shell's sight, so that a restore can repeat it. */
#pragma once

#include "supervisor/namespace/graft.h"
#include "supervisor/namespace/launch.h"

#define GRAFTS_NOTE "grafts" /* in the disk's encrypted folder */

struct shell_graft {
    char workspace[WORKSPACE_ID_SIZE]; /* empty for a path that is made read-only */
    uint32_t read_only;
    char path[SANDBOX_PATH_SIZE];
};

/* For workers, which keep their mount namespace. `shell->path` is not used, and `mount_fd` is the
 * workspace's or -1. The second goes on to tell the VM. */
int shell_graft(const struct site *site, const char *id, const struct graft_site *shell,
                const struct shell_graft *graft, int mount_fd, struct error *err);
int vm_graft(const struct site *site, const char *id, const struct graft_site *shell,
             const struct shell_graft *graft, int mount_fd, struct error *err);
