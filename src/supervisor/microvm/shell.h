/* A sandbox at the `microvm` level, as root sees it: a shell (see contract.h). Root never mounts or
 * parses what a VM's kernel wrote. */
#pragma once

#include "supervisor/microvm/contract.h"
#include "supervisor/namespace/launch.h"

struct shell_order {
    const char *id;
    struct vm_plan plan;       /* the filter and the rules are filled in */
    const char *snapshot;      /* a folder */
    const char *template_root; /* for baking */
};

/* As sandbox_launch(), and returns when the monitor has carried out the plan. */
int shell_launch(const struct site *site, struct shell_order *order, struct launched *launched,
                 struct error *err);

/* Both read a shell's disk. A report that is missing leaves zeroes. */
void shell_read_report(int disk_mount_fd, struct vm_report *ret_report);
int shell_read_changes(int disk_mount_fd, int *ret_fd, struct error *err);
