#include <errno.h>
#include <fcntl.h>
#include <sys/param.h>

#include "base/file.h"
#include "supervisor/cgroup/backend.h"

#define WEIGHT_PER_CPU 100ULL
#define WEIGHT_MAX 10000ULL

static int delegate(const struct cgroup *group, struct error *err)
{
    _auto_free_ char *path = xasprintf("%s/cgroup.subtree_control", group->path[CGROUP_MEMORY]);
    return file_printf(AT_FDCWD, path, err, "+cpu +memory +pids");
}

static int limit(const struct cgroup *group, const struct cgroup_limits *limits, struct error *err)
{
    uint64_t weight = MIN(limits->cpu_share * WEIGHT_PER_CPU, WEIGHT_MAX);
    uint64_t quota = limits->cpu_quota * CGROUP_CPU_PERIOD_US;

    if (cgroup_write(group, CGROUP_MEMORY, "memory.max", limits->memory_bytes, err) < 0 ||
        cgroup_write(group, CGROUP_PIDS, "pids.max", limits->tasks, err) < 0 ||
        (weight && cgroup_write(group, CGROUP_CPU, "cpu.weight", weight, err) < 0) ||
        (quota && cgroup_write(group, CGROUP_CPU, "cpu.max", quota, err) < 0))
        return err->code;

    /* The file is missing from kernels without swap. */
    int r = cgroup_write(group, CGROUP_MEMORY, "memory.swap.max", 0, err);
    return r == -ENOENT ? 0 : r;
}

static void read_usage(const struct cgroup *group, struct sandbox_usage *usage)
{
    usage->cpu_ns = cgroup_read(group, CGROUP_CPU, "cpu.stat", "usage_usec") * 1000;
    usage->memory_bytes = cgroup_read(group, CGROUP_MEMORY, "memory.current", NULL);
    usage->memory_cache_bytes = cgroup_read(group, CGROUP_MEMORY, "memory.stat", "file");
    usage->memory_peak_bytes = cgroup_read(group, CGROUP_MEMORY, "memory.peak", NULL);
    usage->oom_kills = cgroup_read(group, CGROUP_MEMORY, "memory.events", "oom_kill");
}

const struct cgroup_backend cgroup_v2 = {
    .door = "cgroup.procs",
    .memory_events = "memory.events",
    .guest_leaf =
        "init", /* CRIU refuses a dump if this is longer than its sibling's name, "work" */
    .freezer = "cgroup.freeze",
    .frozen = "1",
    .thawed = "0",
    .delegate = delegate,
    .limit = limit,
    .read_usage = read_usage,
};
