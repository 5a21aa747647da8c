/* A sandbox at the `microvm` level, as root sees it: a shell (see contract/vm.h). Root never mounts
 * or parses what a VM's kernel wrote. */
#pragma once

#include "contract/vm.h"
#include "supervisor/namespace/launch.h"
#include "supervisor/storage/image.h"

/* On a shell's disk, out of its sight: a link to the root of the VM's template. */
#define SHELL_TEMPLATE_LINK IMAGE_SECRET_FOLDER "/vm-template"

struct shell_order {
    const char *id;
    struct vm_plan plan;  /* the filter and the rules are filled in */
    const char *snapshot; /* a folder */
    const char *template_root;
    /* As in a launch_order. */
    int (*fill_disk)(const struct launch_order *, const struct rootfs_parts *, struct error *);
    const void *files;
};

struct sandbox_size shell_size(const struct sandbox_size *vm);

/* As sandbox_launch(), but the worker keeps its mount namespace. The monitor then waits on the
 * line for shell_start(), which returns when it has carried out the plan. */
int shell_build(const struct site *site, struct shell_order *order, struct launched *launched,
                int *ret_line, struct error *err);
int shell_start(int line, struct error *err);

/* Both read a shell's disk. A report that is missing leaves zeroes. */
void shell_read_report(int disk_mount_fd, struct vm_report *ret_report);
int shell_read_changes(int disk_mount_fd, int *ret_fd, struct error *err);
