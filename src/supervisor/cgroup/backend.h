/* What differs between cgroup v1 and v2, and the helpers that both use. */
#pragma once

#include "supervisor/cgroup/cgroup.h"

#define CGROUP_CPU_PERIOD_US 100000ULL

struct cgroup_backend {
    const char *door;                      /* the file that takes a new member */
    const char *memory_events;             /* the file that holds "oom_kill N" */
    const char *guest_leaf;                /* NULL where an inner cgroup may hold processes */
    const char *freezer, *frozen, *thawed; /* a file, and the two things that it takes */
    int (*delegate)(const struct cgroup *group, struct error *err);
    int (*limit)(const struct cgroup *group, const struct cgroup_limits *limits, struct error *err);
    void (*read_usage)(const struct cgroup *group, struct sandbox_usage *usage);
};

extern const struct cgroup_backend cgroup_v1, cgroup_v2;

const struct cgroup_backend *cgroup_backend(const struct cgroup *group);
/* A NULL name gives the parent again. */
struct cgroup cgroup_child(const struct cgroup *parent, const char *name);
int cgroup_mkdir(const struct cgroup *group, int controller_count, struct error *err);
int cgroup_rmdir(const struct cgroup *group, struct error *err);

int cgroup_write(const struct cgroup *group, enum cgroup_controller controller, const char *file,
                 uint64_t value, struct error *err);
/* The number after `key` at the start of a line, or with NULL the file's first. 0 if absent. */
uint64_t cgroup_read(const struct cgroup *group, enum cgroup_controller controller,
                     const char *file, const char *key);
