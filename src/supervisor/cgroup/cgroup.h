/* Limits and accounting, on cgroup v1 and v2. Below the cgroup that the server was started in:
 *
 *   areia-INSTANCE/         all sandboxes together, so that the host keeps a reserve
 *     ID/                   one sandbox: its share of the CPU, and the workload's limits plus
 *                           the guest's allowance
 *       guest/              the guest (v2 only; on v1 it lives one level up)
 *       work/               the workload: the limits that were asked for */
#pragma once

#include <stdbool.h>

#include "contract/protocol.h"

enum cgroup_controller {
    CGROUP_MEMORY,
    CGROUP_PIDS,
    CGROUP_CPU,
    CGROUP_CPUACCT,
    CGROUP_FREEZER,
    CGROUP_COUNT
};

/* One folder per controller. On v2, and for v1 controllers mounted together, they repeat. */
struct cgroup {
    bool unified;
    char path[CGROUP_COUNT][1024];
};

/* 0 leaves a limit unset. */
struct cgroup_limits {
    uint64_t memory_bytes;
    uint64_t tasks;
    uint32_t cpu_quota;
    uint32_t cpu_share;
};

/* The cgroup that this process is in. */
int cgroup_find_own(struct cgroup *ret_group, struct error *err);
/* On v2, only a cgroup without processes can hand out controllers. If ours holds others, such
 * as the user's shell, this executes `argv` again in a delegated systemd scope. */
int cgroup_take_scope(const char *const *argv, struct error *err);

/* Makes the instance's tree, or finds the one where an earlier server left sandboxes. Without
 * `total` it makes nothing, which is enough for cleaning up. */
int cgroup_tree_open(const char *run, const char *name, const struct cgroup_limits *total,
                     struct cgroup *ret_tree, struct error *err);
/* Does nothing while the tree holds sandboxes. */
void cgroup_tree_remove(const char *run, const struct cgroup *tree);

/* A single-threaded process enters a cgroup by writing "0" to each that is not -1. */
struct cgroup_doors {
    int guest[CGROUP_COUNT];
    int work[CGROUP_CPUACCT];
    int memory_events;
};

/* Meant for a process that is about to exit: a failure leaves descriptors open. */
int cgroup_create(const struct cgroup *tree, const char *id, const struct sandbox_size *size,
                  struct cgroup_doors *ret_doors, struct error *err);
int cgroup_open_doors(const struct cgroup *tree, const char *id, struct cgroup_doors *ret_doors,
                      struct error *err);
/* Memory can only be lowered. With `restoring`, the workload has room for the guest's threads. */
int cgroup_set_limits(const struct cgroup *tree, const char *id, const struct sandbox_size *size,
                      bool restoring, struct error *err);
/* The file that lists the processes of the workload, or those beside it. To be freed. */
char *cgroup_members_path(const struct cgroup *tree, const char *id, bool workload);
/* Takes a process out of the workload, to where the guest is. */
int cgroup_exempt(const struct cgroup *tree, const char *id, int pid, struct error *err);
/* Fills in all but the disk's figures. */
void cgroup_read_usage(const struct cgroup *tree, const char *id, struct sandbox_usage *usage);
/* Of the workload, in bytes: its limit, and what it holds that cannot be reclaimed. */
uint64_t cgroup_memory_limit(const struct cgroup *tree, const char *id);
uint64_t cgroup_memory_held(const struct cgroup *tree, const char *id);
bool cgroup_guest_was_oom_killed(const struct cgroup *tree, const char *id);
/* Does not wait: a process that is in the kernel stops before it runs its own code again. */
int cgroup_set_frozen(const struct cgroup *tree, const char *id, bool frozen, struct error *err);
/* Keeps the workload of a frozen sandbox frozen through a thaw, until it is released. */
int cgroup_hold_workload(const struct cgroup *tree, const char *id, struct error *err);
int cgroup_release_workload(const struct cgroup *tree, const char *id, struct error *err);
/* Freezes it, and returns once all have stopped. */
int cgroup_await_frozen(const struct cgroup *tree, const char *id, struct error *err);
/* The first process found, in the guest's cgroup or else in the workload; or 0. */
int cgroup_guest_process(const struct cgroup *tree, const char *id);
/* -EBUSY while it holds a process, which is thawed so that it can die. One that is missing is no
 * failure. */
int cgroup_remove(const struct cgroup *tree, const char *id, struct error *err);
