/* A workspace's image on its way to or from another node. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "supervisor/storage/held.h"
#include "supervisor/storage/workspace.h"

/* A thaw writes the superblock. Were it ever more, an idle image would only be copied again. */
#define SECTORS_OF_THAW 8

/* A file's time is too coarse to show a write just after a thaw, so the device's count of sectors
 * is part of a mounted image's stamp. */
static void take_stamp(const struct held *image, int64_t sectors,
                       char ret_stamp[static TRANSFER_STAMP_SIZE])
{
    struct stat file = {0};

    fstat(image->fd, &file);
    (void)snprintf(ret_stamp, TRANSFER_STAMP_SIZE, "%c %ju %jd.%09ld %" PRId64,
                   image->loop.fd >= 0 ? STAMP_OF_MOUNTED : '-', (uintmax_t)file.st_ino,
                   (intmax_t)file.st_mtim.tv_sec, file.st_mtim.tv_nsec, sectors);
}

static int flush(struct held *image, struct error *err)
{
    _auto_close_ int mount_fd = -1;

    if (held_mount(image, &mount_fd, err) < 0)
        return err->code;
    _auto_close_ int root = workspace_open_root(mount_fd, err);
    return root < 0 ? root : syncfs(root) < 0 ? fail_errno(err, "flush the workspace") : 0;
}

static int copy_out(const char *path, struct held *image, int64_t reserve_mb, int *ret_fd,
                    struct error *err)
{
    _auto_free_ char *folder = xstrdup(path);
    _auto_close_ int fd = open(dirname(folder), O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);

    if (fd < 0 || ftruncate(fd, image->file.st_size) < 0)
        return fail_errno(err, "make a copy of the workspace");
    if (image_allocate_like(image->fd, fd, reserve_mb, err) < 0 ||
        (image->loop.fd >= 0 ? held_copy_frozen(image, fd, err) : image_copy(image->fd, fd, err)) <
            0)
        return err->code;
    *ret_fd = take_fd(&fd);
    return 0;
}

int workspace_image_export(const char *path, const char *stamp, int64_t reserve_mb,
                           char ret_stamp[static TRANSFER_STAMP_SIZE], int *ret_fd,
                           struct error *err)
{
    _auto_held_ struct held image = NOT_HELD;

    if (held_open(path, false, &image, err) < 0)
        return err->code;
    bool is_mounted = image.loop.fd >= 0;
    if (is_mounted && flush(&image, err) < 0)
        return err->code;

    take_stamp(&image, is_mounted ? loop_sectors_written(&image.loop) : 0, ret_stamp);
    if (strcmp(ret_stamp, stamp) == 0)
        return 0;
    if (copy_out(path, &image, reserve_mb, ret_fd, err) < 0)
        return err->code;
    if (is_mounted)
        take_stamp(&image, image.sectors_when_frozen + SECTORS_OF_THAW, ret_stamp);
    return 0;
}

int workspace_image_import(const char *path, int source_fd, const struct voucher *voucher,
                           int64_t reserve_mb, char ret_stamp[static TRANSFER_STAMP_SIZE],
                           struct error *err)
{
    _cleanup_(image_remove_draft) char *draft = image_clear_draft(path);
    _auto_held_ struct held replaced = NOT_HELD, image = NOT_HELD;

    if ((held_open(path, true, &replaced, err) < 0 && err->code != -ENOENT) ||
        image_create(draft, 0, &image.fd, err) < 0 ||
        image_take_copy(source_fd, voucher, image.fd, reserve_mb, err) < 0 ||
        image_publish(image.fd, draft, path, err) < 0)
        return err->code;
    take_stamp(&image, 0, ret_stamp);
    return 0;
}

int workspace_image_withdraw(const char *path, const char *stamp, struct error *err)
{
    _auto_held_ struct held image = NOT_HELD;
    char found[TRANSFER_STAMP_SIZE];

    if (held_open(path, true, &image, err) < 0)
        return err->code;
    take_stamp(&image, 0, found);
    if (strcmp(found, stamp) != 0)
        return fail(err, -ESTALE, "the workspace has changed");
    return unlink(path) < 0 ? fail_errno(err, "delete the workspace's image") : 0;
}
