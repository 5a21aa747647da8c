/* The file tree of a sandbox or a zygote. It is put together in a mount namespace of its own,
 * from within the stage folder, so that no mount shows a path of the host. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "supervisor/storage/image.h"

/* The overlay's upper layer, relative to the root of the disk. */
#define ROOTFS_UPPER IMAGE_SECRET_FOLDER "/upper"
/* Beside it: a link to the template's root, for a name may come to mean a newer one. */
#define ROOTFS_TEMPLATE_LINK IMAGE_SECRET_FOLDER "/template"

/* Makes the mount points, once. */
int rootfs_prepare_stage(const char *stage, struct error *err);

struct rootfs_parts {
    const char *template_root;
    int disk_mount_fd;
    int user_namespace_fd;
    uid_t root_uid;
    uint32_t cpu;
};

/* As the host's root: the disk over the template, with /dev, /sys and our tools. */
int rootfs_assemble(const struct rootfs_parts *parts, struct error *err);
/* As the host's root: the template alone, read-only. */
int rootfs_assemble_for_zygote(const char *template_root, struct error *err);

/* From within the user namespace, because Linux 6.1 refuses a host gid of 2^31 or more here. */
int rootfs_add_terminals(struct error *err);
/* From within the pid namespace: adds /proc, makes the tree "/", and lets go of the host's. */
int rootfs_enter(struct error *err);
