/* Mounts that are added to a running sandbox. Its root can remove none of them. For a worker:
 * these leave the caller in the sandbox's mount namespace. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"

struct graft_site {
    pid_t guest_pid;
    int guest_pidfd;
    uid_t root_uid;
    const char *path; /* in the sandbox */
};

/* Shows a workspace's files at the path, and makes the folders that lead there. */
int graft_workspace(const struct graft_site *site, const char *stage, int workspace_mount_fd,
                    bool read_only, struct error *err);

/* Attaches a detached mount at the path, likewise. */
int graft_mount(const struct graft_site *site, int mount_fd, struct error *err);

/* Makes what is at the path read-only. */
int graft_read_only(const struct graft_site *site, struct error *err);
