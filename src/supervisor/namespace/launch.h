/* Builds a sandbox at the `namespace` level, and takes one apart. Both block, so each runs in a
 * worker process, and leaves its descriptors and namespaces for that process's exit to drop. */
#pragma once

#include <sys/types.h>

#include "confine/confine.h"
#include "contract/instance.h"
#include "contract/network.h"
#include "supervisor/cgroup/cgroup.h"

/* What all sandboxes of a server are made with. */
struct site {
    const struct instance *instance;
    struct cgroup cgroups;
    struct filter filter;
    char stage[96];
};

/* Needs `instance` set, and the payload unpacked. */
int site_prepare(struct site *site, struct error *err);
char *site_disk_path(const struct site *site, const char *id);

int site_create_disk(const struct site *site, const char *id, uint32_t size_mb, int *ret_mount_fd,
                     struct error *err);
/* The guest's ends of RUN/guests/ID, which is replaced, and of RUN/logs/ID. */
int site_open_guest_lines(const struct site *site, const char *id, int *ret_listener, int *ret_log,
                          struct error *err);

struct rootfs_parts;

/* Another program of ours in the guest's place, which is started as the guest would be. */
struct stand_in {
    const char *program;
    int socket_fd; /* becomes its GUEST_FD_WARM_KERNEL */
    /* As the host's root, in the stage, before anything runs: adds to the tree in "root". */
    int (*furnish)(const struct stand_in *self, const struct rootfs_parts *parts,
                   struct error *err);
};

struct launch_order {
    const char *id;
    struct sandbox_size size;
    const char *template_root;
    int zygote_socket;               /* or -1 */
    const struct stand_in *stand_in; /* or NULL */
    /* Unless NULL, puts files on the new disk before the root is made of it. */
    int (*fill_disk)(const struct launch_order *self, const struct rootfs_parts *parts,
                     struct error *err);
    const void *files; /* for fill_disk() */
};

enum {
    LAUNCHED_FD_GUEST, /* a pidfd */
    LAUNCHED_FD_DISK,  /* a mount */
    LAUNCHED_FD_LISTENERS,
    LAUNCHED_FD_COUNT = LAUNCHED_FD_LISTENERS + NETWORK_FDS_MAX,
};

struct launched {
    pid_t guest_pid; /* a child of the worker's parent */
    uid_t root_uid;
    int fds[LAUNCHED_FD_COUNT];
};

/* After a failure, the two below remove what was made. `launched` starts zeroed. */
int sandbox_launch(const struct site *site, const struct launch_order *order,
                   struct launched *launched, struct error *err);

/* Both work on whatever is left of a sandbox, so they can be repeated. The first ends its
 * processes and removes all but its disk; `root_uid` may be 0. */
int sandbox_vacate(const struct site *site, const char *id, uid_t root_uid, struct error *err);
int sandbox_erase_disk(const struct site *site, const char *id, struct error *err);
