/* Workspace images, at DATA/workspaces/ID.img. Nothing here keeps state: one is mounted, and its
 * key is in the kernel, exactly while some sandbox has it. These calls block, and any root
 * process may make them. supervisor_client/client.h lists the errors.
 *
 * Format 1: journalled ext4 whose encrypted folder holds "files.1", owned by the ids that
 * sandboxes see. */
#pragma once

#include "contract/instance.h"
#include "supervisor/node/voucher.h"
#include "supervisor/storage/image.h"

#define WORKSPACE_FILES IMAGE_SECRET_FOLDER "/files.1"

/* NULL unless `id` is WORKSPACE_ID_SIZE - 1 characters of [a-z0-9]. */
char *workspace_image_path(const struct instance *instance, const char *id);

/* A workspace takes its whole size on the host at once, so that no write to it is ever lost to
 * a full host. None of these goes below `reserve_mb` of free space. */
int workspace_image_create(const char *path, uint32_t size_mb,
                           const uint8_t key[static DISK_KEY_SIZE], int64_t reserve_mb,
                           struct error *err);
int workspace_image_grow(const char *path, uint32_t size_mb, int64_t reserve_mb, struct error *err);
/* A consistent copy, still encrypted; writers wait meanwhile. It replaces `target` in one step.
 * A copy under a new name is sparse until it is first mounted. */
int workspace_image_copy(const char *source, const char *target, int64_t reserve_mb,
                         struct error *err);
/* Returns an unlocked mount that is attached nowhere. */
int workspace_image_mount(const char *path, const uint8_t key[static DISK_KEY_SIZE],
                          int64_t reserve_mb, int *ret_mount_fd, struct error *err);
int workspace_image_delete(const char *path, struct error *err);

/* As supervisor_client/transfer.h describes them. */
int workspace_image_export(const char *path, const char *stamp, int64_t reserve_mb,
                           char ret_stamp[static TRANSFER_STAMP_SIZE], int *ret_fd,
                           struct error *err);
int workspace_image_import(const char *path, int source_fd, const struct voucher *voucher,
                           int64_t reserve_mb, char ret_stamp[static TRANSFER_STAMP_SIZE],
                           struct error *err);
int workspace_image_withdraw(const char *path, const char *stamp, struct error *err);

/* Undoes what a create or a copy that was cut off has left: a draft, or a frozen file system. */
void workspace_images_recover(const struct instance *instance);
