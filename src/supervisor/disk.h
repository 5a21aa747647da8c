/* A sandbox's disk: a sparse ext4 image on a loop device, with one encrypted folder. Its random
 * key exists only in the mounted file system, so the unmount erases the contents. */
#pragma once

#include <stdint.h>

#include "base/error.h"

/* The encrypted folder, relative to the root of the disk. */
#define DISK_SECRET_FOLDER "secret"

/* Makes an empty file system in a file. Copying such a blank is quicker than making another. */
int disk_format(const char *path, uint32_t size_mb, struct error *err);

/* Creates the image at `path`, from `blank` unless that is NULL, and returns a mount of it that
 * is attached nowhere. The loop device is released with the last mount. */
int disk_create(const char *path, uint32_t size_mb, const char *blank, int *ret_mount_fd,
                struct error *err);

/* Waits until the kernel has dropped the file system, and so the key; then deletes the image. */
int disk_erase(const char *path, struct error *err);
