/* A line of /proc/PID/mountinfo, whose paths a tenant may have chosen. */
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "base/slice.h"

struct mount_line {
    int id;
    dev_t device;
    struct slice root; /* still escaped */
    char point[PATH_MAX];
    struct slice type;
};

bool mount_line_parse(struct slice line, struct mount_line *ret_mount);
