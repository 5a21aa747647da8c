/* The cgroups of one sandbox. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "contract/guest.h"
#include "supervisor/cgroup/backend.h"

#define FREEZE_TIMEOUT_MS 10000
#define WORK_CONTROLLERS CGROUP_CPUACCT /* the others apply to the sandbox as a whole */

static int open_file(const char *folder, const char *file, int flags, int *ret_fd,
                     struct error *err)
{
    _auto_free_ char *path = xasprintf("%s/%s", folder, file);

    *ret_fd = open(path, flags | O_CLOEXEC);
    return *ret_fd < 0 ? fail_errno(err, "open %s", path) : 0;
}

static int open_doors(const struct cgroup *group, int *doors, int count, struct error *err)
{
    for (int i = 0; i < count; i++) {
        bool repeated = i > 0 && strcmp(group->path[i], group->path[i - 1]) == 0;

        doors[i] = -1;
        if (!repeated &&
            open_file(group->path[i], cgroup_backend(group)->door, O_WRONLY, &doors[i], err) < 0)
            return err->code;
    }
    return 0;
}

static struct cgroup guest_cgroup(const struct cgroup *tree, const char *id)
{
    struct cgroup whole = cgroup_child(tree, id);
    return cgroup_child(&whole, cgroup_backend(tree)->guest_leaf);
}

static struct cgroup work_cgroup(const struct cgroup *tree, const char *id)
{
    struct cgroup whole = cgroup_child(tree, id);
    return cgroup_child(&whole, "work");
}

int cgroup_open_doors(const struct cgroup *tree, const char *id, struct cgroup_doors *ret_doors,
                      struct error *err)
{
    struct cgroup guest = guest_cgroup(tree, id), work = work_cgroup(tree, id);

    if (open_doors(&guest, ret_doors->guest, CGROUP_COUNT, err) < 0 ||
        open_doors(&work, ret_doors->work, WORK_CONTROLLERS, err) < 0)
        return err->code;
    return open_file(work.path[CGROUP_MEMORY], cgroup_backend(tree)->memory_events, O_RDONLY,
                     &ret_doors->memory_events, err);
}

int cgroup_set_limits(const struct cgroup *tree, const char *id, const struct sandbox_size *size,
                      bool restoring, struct error *err)
{
    const struct cgroup_backend *backend = cgroup_backend(tree);
    struct cgroup whole = cgroup_child(tree, id), work = work_cgroup(tree, id);
    struct cgroup_limits whole_limits = {
        .memory_bytes = (size->memory_mb + GUEST_MEMORY_MB) * MIB,
        .tasks = WORKLOAD_TASKS + GUEST_TASKS,
        .cpu_quota = size->cpu + 1,
        .cpu_share = size->cpu,
    };
    struct cgroup_limits work_limits = {
        .memory_bytes = size->memory_mb * MIB,
        .tasks = WORKLOAD_TASKS,
        .cpu_quota = size->cpu,
    };

    if (restoring)
        work_limits.tasks = whole_limits.tasks;
    return backend->limit(&whole, &whole_limits, err) ?: backend->limit(&work, &work_limits, err);
}

int cgroup_create(const struct cgroup *tree, const char *id, const struct sandbox_size *size,
                  struct cgroup_doors *ret_doors, struct error *err)
{
    struct cgroup whole = cgroup_child(tree, id);
    struct cgroup guest = guest_cgroup(tree, id), work = work_cgroup(tree, id);

    if (cgroup_mkdir(&whole, CGROUP_COUNT, err) < 0 ||
        cgroup_backend(tree)->delegate(&whole, err) < 0 ||
        cgroup_mkdir(&guest, CGROUP_COUNT, err) < 0 ||
        cgroup_mkdir(&work, WORK_CONTROLLERS, err) < 0 ||
        cgroup_set_limits(tree, id, size, false, err) < 0)
        return err->code;
    return cgroup_open_doors(tree, id, ret_doors, err);
}

char *cgroup_members_path(const struct cgroup *tree, const char *id, bool workload)
{
    struct cgroup group = workload ? work_cgroup(tree, id) : guest_cgroup(tree, id);
    return xasprintf("%s/cgroup.procs", group.path[CGROUP_MEMORY]);
}

int cgroup_exempt(const struct cgroup *tree, const char *id, int pid, struct error *err)
{
    struct cgroup guest = guest_cgroup(tree, id);

    for (enum cgroup_controller i = 0; i < WORK_CONTROLLERS; i++)
        if (cgroup_write(&guest, i, "cgroup.procs", (uint64_t)pid, err) < 0)
            return err->code;
    return 0;
}

void cgroup_read_usage(const struct cgroup *tree, const char *id, struct sandbox_usage *usage)
{
    struct cgroup whole = cgroup_child(tree, id);

    cgroup_backend(tree)->read_usage(&whole, usage);
    usage->memory_bytes -= MIN(usage->memory_bytes, usage->memory_cache_bytes);
}

uint64_t cgroup_memory_limit(const struct cgroup *tree, const char *id)
{
    struct cgroup work = work_cgroup(tree, id);
    const char *file = tree->unified ? "memory.max" : "memory.limit_in_bytes";

    return cgroup_read(&work, CGROUP_MEMORY, file, NULL);
}

/* The kernel counts shared memory as cache. */
uint64_t cgroup_memory_held(const struct cgroup *tree, const char *id)
{
    struct cgroup work = work_cgroup(tree, id);
    struct sandbox_usage usage = {0};

    cgroup_backend(tree)->read_usage(&work, &usage);
    return usage.memory_bytes - MIN(usage.memory_bytes, usage.memory_cache_bytes) +
           cgroup_read(&work, CGROUP_MEMORY, "memory.stat", "shmem");
}

bool cgroup_guest_was_oom_killed(const struct cgroup *tree, const char *id)
{
    struct cgroup guest = guest_cgroup(tree, id);
    return cgroup_read(&guest, CGROUP_MEMORY, cgroup_backend(tree)->memory_events, "oom_kill") > 0;
}

int cgroup_set_frozen(const struct cgroup *tree, const char *id, bool frozen, struct error *err)
{
    const struct cgroup_backend *backend = cgroup_backend(tree);
    _auto_free_ char *path =
        xasprintf("%s/%s/%s", tree->path[CGROUP_FREEZER], id, backend->freezer);

    return file_printf(AT_FDCWD, path, err, "%s", frozen ? backend->frozen : backend->thawed);
}

int cgroup_hold_workload(const struct cgroup *tree, const char *id, struct error *err)
{
    _auto_free_ char *name = xasprintf("%s/work", id), *path = cgroup_members_path(tree, id, true);
    _auto_buffer_ struct buffer members = BUFFER(MIB);
    struct cgroup work = work_cgroup(tree, id);
    int64_t pid;

    /* On v1 the workload has no freezer of its own until it needs one. */
    if (!tree->unified && (directory_make(work.path[CGROUP_FREEZER], 0755, err) < 0 ||
                           file_read(AT_FDCWD, path, &members, err) < 0))
        return err->code;
    for (struct slice rest = buffer_slice(&members), line; slice_take_field(&rest, '\n', &line);)
        if (slice_to_int(line, 1, INT32_MAX, &pid))
            cgroup_write(&work, CGROUP_FREEZER, "cgroup.procs", (uint64_t)pid, err);
    return cgroup_set_frozen(tree, name, true, err);
}

int cgroup_release_workload(const struct cgroup *tree, const char *id, struct error *err)
{
    _auto_free_ char *name = xasprintf("%s/work", id);

    int r = cgroup_set_frozen(tree, name, false, err);
    return r == -ENOENT ? 0 : r; /* it was never held */
}

int cgroup_await_frozen(const struct cgroup *tree, const char *id, struct error *err)
{
    _auto_free_ char *path = xasprintf("%s/%s/%s", tree->path[CGROUP_FREEZER], id,
                                       tree->unified ? "cgroup.events" : "freezer.state");
    char state[256];

    for (int64_t end = deadline_in(FREEZE_TIMEOUT_MS); clock_now_ms() < end; clock_sleep_ms(1)) {
        if (cgroup_set_frozen(tree, id, true, err) < 0 ||
            file_read_text(AT_FDCWD, path, state, sizeof state, err) < 0)
            return err->code;
        if (strstr(state, tree->unified ? "frozen 1" : "FROZEN"))
            return 0;
    }
    return fail(err, -ETIMEDOUT, "a process is stuck in the kernel, and does not stop");
}

int cgroup_guest_process(const struct cgroup *tree, const char *id)
{
    struct cgroup guest = guest_cgroup(tree, id), work = work_cgroup(tree, id);

    return (int)(cgroup_read(&guest, CGROUP_MEMORY, "cgroup.procs", NULL)
                     ?: cgroup_read(&work, CGROUP_MEMORY, "cgroup.procs", NULL));
}

int cgroup_remove(const struct cgroup *tree, const char *id, struct error *err)
{
    struct cgroup whole = cgroup_child(tree, id);
    struct cgroup guest = guest_cgroup(tree, id);
    struct cgroup work = cgroup_child(&whole, "work");
    struct error ignored;

    int r = cgroup_rmdir(&work, err) ?: cgroup_rmdir(&guest, err) ?: cgroup_rmdir(&whole, err);
    if (r == -EBUSY) {
        cgroup_release_workload(tree, id, &ignored);
        cgroup_set_frozen(tree, id, false, &ignored);
    }
    return r;
}
