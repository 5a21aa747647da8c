/* The limits that the tenant's processes share, apart from the guest's own. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* Moves the calling process under those limits. Safe after vfork(). Returns a negative errno. */
int workload_join(void);
/* For its parent, once that child has executed its program. */
void workload_confirm(pid_t pid);

/* How many of the workload's processes the kernel has killed for memory so far. */
int64_t workload_oom_kills(void);
bool workload_disk_is_full(void);
