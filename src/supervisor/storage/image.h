/* What sandboxes' disks and workspaces share: an ext4 file system in a file, on a loop device,
 * with one encrypted folder. The loop device goes with the last mount, and so does the key.
 *
 * The device keeps the open file that it was given, and with it that file's flock(). So an image
 * is attached exactly while it is locked, whichever process has died. */
#pragma once

#include <stdbool.h>

#include "contract/protocol.h"

/* The encrypted folder, relative to the root of the file system. */
#define IMAGE_SECRET_FOLDER "secret"

struct loop {
    int fd;
    char path[sizeof "/dev/loop2147483647"];
};

#define NO_LOOP ((struct loop){.fd = -1})
void loop_close(struct loop *loop);

/* Creates the file, locked. */
int image_create(const char *path, uint32_t size_mb, int *ret_fd, struct error *err);
/* `features` come on top of those that every image has. */
int image_format(const char *path, const char *features, struct error *err);
/* Copies the parts that hold data. */
int image_copy(int source_fd, int target_fd, struct error *err);

/* `image_fd` holds the lock. */
int image_attach(int image_fd, bool direct_io, struct loop *ret_loop, struct error *err);
/* The device that has the image attached, or -ENXIO. */
int image_find_loop(int image_fd, struct loop *ret_loop, struct error *err);
/* A mount that is attached nowhere. `flags` ends with NULL. Without `follows_links`, no path
 * through it leads out of it, whatever its tenant does meanwhile; an overlay on top is not
 * affected. */
int image_mount(const struct loop *loop, const char *const *flags, bool follows_links,
                int *ret_mount_fd, struct error *err);

int image_encrypt(int mount_fd, const uint8_t key[static DISK_KEY_SIZE], struct error *err);
/* -EKEYREJECTED for a wrong key. */
int image_unlock(int mount_fd, const uint8_t key[static DISK_KEY_SIZE], struct error *err);
/* Stops a file system under whoever still uses it, and takes its key. */
int image_shut_down(int mount_fd, struct error *err);
