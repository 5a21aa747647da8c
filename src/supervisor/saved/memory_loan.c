#include "supervisor/saved/memory_loan.h"

#include <sys/param.h>
#include <unistd.h>

#include "base/fd.h"
#include "supervisor/microvm/vms.h"

#define HEADROOM_MB 16

struct sandbox_size memory_loan_size(const struct cgroup *tree, const char *id,
                                     struct sandbox_size own)
{
    uint32_t needed_mb = (uint32_t)(cgroup_memory_held(tree, id) / MIB) + HEADROOM_MB;

    own.memory_mb = MAX(own.memory_mb, MIN(needed_mb, own.memory_mb + MEMORY_LOAN_MAX_MB));
    return own;
}

/* In a worker, for the kernel may first have to write back cached files. The next look at the
 * limit tells whether it worked. */
static void call_in(const struct cgroup *tree, const char *id, const struct sandbox_size *own)
{
    _auto_close_ int report = -1;
    struct error err;

    if (worker_fork(-1, &report, &err) == 0)
        _exit(cgroup_set_limits(tree, id, own, false, &err) < 0);
}

void memory_loans_tend(const struct supervisor *supervisor)
{
    const struct cgroup *tree = &supervisor->site.cgroups;

    for (size_t i = 0; i < supervisor->sandbox_count; i++) {
        struct sandbox *sandbox = supervisor->sandboxes[i];
        const struct sandbox_size *own = &sandbox->record.spec.size;
        const char *id = sandbox->record.status.id;

        if (sandbox->owes_no_memory || sandbox->record.phase != PHASE_RUNNING ||
            sandbox->record.status.frozen || sandbox->saver.fd >= 0)
            continue;
        if (sandbox_is_vm(sandbox) || cgroup_memory_limit(tree, id) <= own->memory_mb * MIB)
            sandbox->owes_no_memory = true;
        else if (memory_loan_size(tree, id, *own).memory_mb == own->memory_mb)
            call_in(tree, id, own);
    }
}
