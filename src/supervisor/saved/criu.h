/* Runs CRIU, from the tools tree. It needs root over hostile processes, so it gets little else:
 * that tree read-only, no network, no device, fewer capabilities, and of the host's files only
 * the mounts that it is given. */
#pragma once

#include "base/buffer.h"
#include "supervisor/saved/complaint.h"
#include "supervisor/saved/saved.h"

#define CRIU_MOUNTS_MAX (8 + SANDBOX_WORKSPACES_MAX)
#define CRIU_MOUNTS "/mnt" /* where it sees them */
#define CRIU_IMAGES "images"

struct criu {
    const struct saved_task *task;
    struct buffer arguments; /* each ends with NUL */
    struct {
        char name[32];
        int tree;
    } mounts[CRIU_MOUNTS_MAX];
    size_t mount_count;
    int *fds;
    int fd_count;
    char *revised_name; /* unless NULL, the image that is to read as `revised` */
    struct buffer revised;

    uid_t owner;                      /* the sandbox's root */
    const struct cgroup_doors *doors; /* for a restore: the cgroups to run in */
    bool reads_directly;              /* its pages, past the cache */

    /* CRIU waits for this at "post-dump", "setup-namespaces" and "post-restore", and gives up if
     * it fails. `pid` is that of the sandbox's first process. */
    int (*at_stage)(struct criu *criu, const char *stage, pid_t pid, struct error *err);
    void *context;
    struct complaint complaint;
};

/* Builds the tools tree, if this is its first use on the host. That takes minutes. */
int criu_install(const struct saved_task *task, struct error *err);

/* `verb` is "dump" or "restore". Its images are in the mount CRIU_IMAGES. */
void criu_prepare(struct criu *criu, const struct saved_task *task, const char *verb);
void criu_add(struct criu *criu, const char *format, ...) _printf_(2, 3);
/* Takes a detached mount; or passes on a negative `tree`, as a failure. */
int criu_add_mount(struct criu *criu, const char *name, int tree);
/* Returns the number that CRIU will have for it. */
int criu_add_fd(struct criu *criu, int fd);

/* -ENOTSUP, with `complaint` set, if it is CRIU that failed. */
int criu_run(struct criu *criu, struct error *err);
