#include "supervisor/memory_loan.h"

#include <sys/param.h>

#include "base/memory.h"

#define HEADROOM_MB 16

struct sandbox_size memory_loan_size(const struct cgroup *tree, const char *id,
                                     struct sandbox_size own)
{
    uint32_t needed_mb = (uint32_t)(cgroup_memory_held(tree, id) / MIB) + HEADROOM_MB;

    own.memory_mb = MAX(own.memory_mb, MIN(needed_mb, own.memory_mb + MEMORY_LOAN_MAX_MB));
    return own;
}
