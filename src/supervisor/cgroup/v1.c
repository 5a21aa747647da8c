#include <errno.h>
#include <sys/param.h>

#include "supervisor/cgroup/backend.h"

#define SHARES_PER_CPU 1024ULL
#define SHARES_MAX 262144ULL

static int delegate(const struct cgroup *group, struct error *err)
{
    (void)group, (void)err; /* every v1 cgroup has its hierarchy's controllers */
    return 0;
}

static int limit_memory(const struct cgroup *group, uint64_t bytes, struct error *err)
{
    if (cgroup_write(group, CGROUP_MEMORY, "memory.limit_in_bytes", bytes, err) < 0 ||
        cgroup_write(group, CGROUP_MEMORY, "memory.swappiness", 0, err) < 0)
        return err->code;

    /* The file is missing from kernels without swap accounting. */
    int r = cgroup_write(group, CGROUP_MEMORY, "memory.memsw.limit_in_bytes", bytes, err);
    return r == -ENOENT ? 0 : r;
}

static int limit(const struct cgroup *group, const struct cgroup_limits *limits, struct error *err)
{
    uint64_t shares = MIN(limits->cpu_share * SHARES_PER_CPU, SHARES_MAX);
    uint64_t quota = limits->cpu_quota * CGROUP_CPU_PERIOD_US;

    if (limit_memory(group, limits->memory_bytes, err) < 0 ||
        cgroup_write(group, CGROUP_PIDS, "pids.max", limits->tasks, err) < 0 ||
        (shares && cgroup_write(group, CGROUP_CPU, "cpu.shares", shares, err) < 0))
        return err->code;

    /* v1 refuses a quota above an ancestor's, and then that tighter one holds. */
    int r = quota ? cgroup_write(group, CGROUP_CPU, "cpu.cfs_quota_us", quota, err) : 0;
    return r == -EINVAL ? 0 : r;
}

static void read_usage(const struct cgroup *group, struct sandbox_usage *usage)
{
    usage->cpu_ns = cgroup_read(group, CGROUP_CPUACCT, "cpuacct.usage", NULL);
    usage->memory_bytes = cgroup_read(group, CGROUP_MEMORY, "memory.usage_in_bytes", NULL);
    usage->memory_cache_bytes = cgroup_read(group, CGROUP_MEMORY, "memory.stat", "total_cache");
    usage->memory_peak_bytes = cgroup_read(group, CGROUP_MEMORY, "memory.max_usage_in_bytes", NULL);
    /* v1 counts a kill only in the victim's own cgroup. */
    usage->oom_kills = cgroup_read(group, CGROUP_MEMORY, "memory.oom_control", "oom_kill") +
                       cgroup_read(group, CGROUP_MEMORY, "work/memory.oom_control", "oom_kill");
}

const struct cgroup_backend cgroup_v1 = {
    .door = "tasks", /* unlike cgroup.procs, it does not wait for an RCU grace period */
    .memory_events = "memory.oom_control",
    .freezer = "freezer.state",
    .frozen = "FROZEN",
    .thawed = "THAWED",
    .delegate = delegate,
    .limit = limit,
    .read_usage = read_usage,
};
