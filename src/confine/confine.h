/* The steps that the guest and a warm kernel share on their way into a sandbox. They allocate
 * nothing, and failures are a negative errno. */
#pragma once

#include <linux/filter.h>
#include <stddef.h>
#include <stdint.h>

struct filter {
    unsigned short length;
    struct sock_filter code[1024];
};

/* Enters a cgroup through each descriptor that is not -1. */
int confine_join_cgroups(const int *doors, size_t count);

/* Sets the resource limits that every process of a sandbox inherits. */
int confine_set_limits(void);

/* Leaves only the capabilities in `mask`, for good. */
int confine_keep_capabilities(uint64_t mask, uint64_t inheritable);

/* The last step, for root of a sandbox's user namespace: takes the filter and keeps only the
 * capabilities that administering one's own files and processes needs. */
int confine_finish(const struct filter *filter);
