/* The booted VMs that sandboxes are restored from, kept beside their template:
 *
 *   FOLDER/vm/root.erofs   the template as a disk, which saved VMs need too
 *             ERA-KIND/    a link to that, and the memory, devices and disk of one machine
 *
 * ERA covers the release, the tools and the host, and KIND the rest of what a snapshot depends on,
 * so there is no format to keep compatible. */
#pragma once

#include "supervisor/microvm/shell.h"

#define VM_MAX_CPU 128
#define VM_MAX_MEMORY_MB (256U << 10)

struct snapshot_recipe {
    const char *template_root;
    const char *warm_modules; /* NULL for no warm kernel */
    uint32_t accel;
    struct sandbox_size size; /* sizes share a snapshot up to the next power of two */
};

struct vm_plan snapshot_plan(const struct snapshot_recipe *recipe, enum vm_errand errand);

/* FOLDER/vm, to be freed. */
char *snapshot_store(const char *template_root);
/* The folder that holds the disk of a root's VMs, to be freed. For a VM from another node, the root
 * is a stack whose one layer has only the disk that its node made. */
char *snapshot_image_folder(const char *template_root);
/* The folder, to be freed, whether it exists or not. NULL while there is no tools tree. */
char *snapshot_locate(const struct instance *instance, const struct snapshot_recipe *recipe);

/* For a worker. One at a time in an instance: they share a shell's name. */
int snapshot_bake(const struct site *site, const struct snapshot_recipe *recipe, struct error *err);
/* Ends and erases what a worker that was baking has left. */
int snapshot_clear_oven(const struct site *site, struct error *err);

/* For a worker. Deletes the snapshots of other eras that no server has used for an hour. */
int snapshot_sweep_stale(const struct instance *instance, const char *cache, struct error *err);

/* As sandbox_launch(). */
int snapshot_launch(const struct site *site, const char *id, const struct snapshot_recipe *recipe,
                    struct launched *launched, struct error *err);
