/* The pages that a warm kernel shared with its zygote come back from a saved state as its own. If
 * they do not fit in its limit, the sandbox is lent the difference, until they do. */
#pragma once

#include "supervisor/cgroup/cgroup.h"

#define MEMORY_LOAN_MAX_MB 256

/* The size that the sandbox needs now: `own`, or that with more memory. */
struct sandbox_size memory_loan_size(const struct cgroup *tree, const char *id,
                                     struct sandbox_size own);
