/* The cgroups of one sandbox. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/param.h>

#include "base/file.h"
#include "base/memory.h"
#include "supervisor/cgroup/backend.h"
#include "supervisor/guest_contract.h"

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

int cgroup_create(const struct cgroup *tree, const char *id, const struct sandbox_size *size,
                  struct cgroup_doors *ret_doors, struct error *err)
{
    const struct cgroup_backend *backend = cgroup_backend(tree);
    struct cgroup whole = cgroup_child(tree, id);
    struct cgroup guest = cgroup_child(&whole, backend->guest_leaf);
    struct cgroup work = cgroup_child(&whole, "work");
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

    if (cgroup_mkdir(&whole, CGROUP_COUNT, err) < 0 || backend->delegate(&whole, err) < 0 ||
        backend->limit(&whole, &whole_limits, err) < 0 ||
        cgroup_mkdir(&guest, CGROUP_COUNT, err) < 0 ||
        cgroup_mkdir(&work, WORK_CONTROLLERS, err) < 0 ||
        backend->limit(&work, &work_limits, err) < 0 ||
        open_doors(&guest, ret_doors->guest, CGROUP_COUNT, err) < 0 ||
        open_doors(&work, ret_doors->work, WORK_CONTROLLERS, err) < 0)
        return err->code;
    return open_file(work.path[CGROUP_MEMORY], backend->memory_events, O_RDONLY,
                     &ret_doors->memory_events, err);
}

void cgroup_read_usage(const struct cgroup *tree, const char *id, struct sandbox_usage *usage)
{
    struct cgroup whole = cgroup_child(tree, id);

    cgroup_backend(tree)->read_usage(&whole, usage);
    usage->memory_bytes -= MIN(usage->memory_bytes, usage->memory_cache_bytes);
}

static struct cgroup guest_cgroup(const struct cgroup *tree, const char *id)
{
    struct cgroup whole = cgroup_child(tree, id);
    return cgroup_child(&whole, cgroup_backend(tree)->guest_leaf);
}

bool cgroup_guest_was_oom_killed(const struct cgroup *tree, const char *id)
{
    struct cgroup guest = guest_cgroup(tree, id);
    return cgroup_read(&guest, CGROUP_MEMORY, cgroup_backend(tree)->memory_events, "oom_kill") > 0;
}

int cgroup_set_frozen(const struct cgroup *tree, const char *id, bool frozen, struct error *err)
{
    const struct cgroup_backend *backend = cgroup_backend(tree);
    _auto_free_ char *path = xasprintf("%s/%s/%s", tree->path[CGROUP_FREEZER], id, backend->freezer);

    return file_printf(AT_FDCWD, path, err, "%s", frozen ? backend->frozen : backend->thawed);
}

int cgroup_guest_process(const struct cgroup *tree, const char *id)
{
    struct cgroup guest = guest_cgroup(tree, id);
    return (int)cgroup_read(&guest, CGROUP_MEMORY, "cgroup.procs", NULL);
}

int cgroup_remove(const struct cgroup *tree, const char *id, struct error *err)
{
    struct cgroup whole = cgroup_child(tree, id);
    struct cgroup guest = guest_cgroup(tree, id);
    struct cgroup work = cgroup_child(&whole, "work");
    struct error ignored;

    int r = cgroup_rmdir(&work, err) ?: cgroup_rmdir(&guest, err) ?: cgroup_rmdir(&whole, err);
    if (r == -EBUSY)
        cgroup_set_frozen(tree, id, false, &ignored);
    return r;
}
