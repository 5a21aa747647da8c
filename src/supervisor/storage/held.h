/* Holding, sizing and naming images that outlast a sandbox. Private to src/supervisor. */
#pragma once

#include <sys/stat.h>

#include "base/memory.h"
#include "supervisor/node/voucher.h"
#include "supervisor/storage/image.h"

#define DRAFT_SUFFIX ".draft"

/* An image that is either ours alone, or in use on `loop`. */
struct held {
    int fd;
    struct loop loop;
    struct stat file;
    int64_t sectors_when_frozen; /* after held_copy_frozen() */
};

#define _auto_held_ _cleanup_(held_close)
#define NOT_HELD ((struct held){.fd = -1, .loop.fd = -1})

/* Waits for it, and then gives -EBUSY. */
int held_open(const char *path, bool alone, struct held *image, struct error *err);
void held_close(struct held *image);
int held_mount(struct held *image, int *ret_mount_fd, struct error *err);
/* Returns a descriptor that ioctl() and syncfs() take. */
int workspace_open_root(int mount_fd, struct error *err);
/* For one that is in use. Its writers wait meanwhile. */
int held_copy_frozen(struct held *source, int target_fd, struct error *err);
/* For when a copy was killed together with the process that would have thawed it. */
void workspace_thaw_if_abandoned(int mount_fd);
/* Since the device was made, or -1. */
int64_t loop_sectors_written(const struct loop *loop);

/* None of these goes below `reserve_mb` of free space. */
int image_check_space(int fd, off_t wanted, int64_t reserve_mb, struct error *err);
int image_allocate(int fd, off_t size, int64_t reserve_mb, struct error *err);
/* Takes the space first, so that copies made at the same time cannot each count on it. */
int image_allocate_like(int source_fd, int fd, int64_t reserve_mb, struct error *err);
/* Gives an empty file the size and the contents of a regular one, and then checks that copy.
 * `voucher` is NULL only for a file that root itself has chosen. */
int image_take_copy(int source_fd, const struct voucher *voucher, int fd, int64_t reserve_mb,
                    struct error *err);

/* The path for a draft. It calls off whatever else is making this image, for that can no longer
 * rename its draft. */
char *image_clear_draft(const char *path);
void image_remove_draft(char **draft);
/* Gives a finished draft its name, durably. */
int image_publish(int fd, const char *draft, const char *path, struct error *err);
