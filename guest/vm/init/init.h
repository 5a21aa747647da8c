/* The first process of a VM. It is to the one sandbox inside what the supervisor and egress's
 * listeners are to a sandbox on the host, and it builds that sandbox with the same code. */
#pragma once

#include "supervisor/cgroup/cgroup.h"
#include "vm/init/warm.h"
#include "vm/link.h"

#define STAGE "/stage"
#define DISK "/disk"
#define TEMPLATE "/template"
#define GUEST_SOCKET "/guest.sock"

struct machine {
    struct vm_plan plan;
    struct mux *mux;
    int disk; /* the root of its file system */
    struct cgroup workload;
    pid_t guest_pid;
    int guest_pidfd;
    int log; /* a line of the guest's in each packet */
    int listeners[NETWORK_FDS_MAX];
    struct warmers warmers;
    struct error export_outcome;
    bool has_woken, finishing;
};

/* boot.c: from the initramfs to an open link, and then to mounted disks */
int boot_open_link(int *ret_fd, struct error *err);
int boot_mount_disks(struct machine *machine, struct error *err);

/* sandbox.c: returns when it is ready to be saved */
int sandbox_build(struct machine *machine, struct error *err);

/* wake.c */
int wake_up(struct machine *machine, const struct note *wake, struct error *err);
void wake_follow_clock(const struct note *ping);
void wake_read_usage(const struct machine *machine, struct sandbox_usage *usage);

/* shelf.c: the first three around a save, the others before and after the next boot's sandbox */
int shelf_freeze(const struct machine *machine, struct error *err);
void shelf_thaw_disk(const struct machine *machine);
int shelf_thaw_workload(const struct machine *machine, struct error *err);
void shelf_clear_overlay(void);
int shelf_return_key(const struct machine *machine, struct error *err);

/* outbound.c: passes on a waiting connection or query */
void outbound_relay_connection(struct machine *machine, int listener);
void outbound_relay_query(struct machine *machine, int socket_fd);

/* calls.c */
int calls_open(void *context, struct slice request, struct buffer *greeting);
