/* A sandbox's disk: a sparse image whose random key exists only in the mounted file system, so
 * that the unmount erases the contents. */
#pragma once

#include "supervisor/storage/image.h"

/* Makes an empty file system in a file. Copying such a blank is quicker than making another. */
int disk_make_blank(const char *path, uint32_t size_mb, struct error *err);

/* Creates the image at `path`, from `blank` unless that is NULL, and returns a mount of it. */
int disk_create(const char *path, uint32_t size_mb, const char *blank, int *ret_mount_fd,
                struct error *err);
/* Another mount of a disk that is still in use. */
int disk_reopen(const char *path, int *ret_mount_fd, struct error *err);

/* Waits until the kernel has dropped the file system, and so the key; then deletes the image. One
 * that stays in use is shut down and emptied instead. */
int disk_erase(const char *path, struct error *err);
