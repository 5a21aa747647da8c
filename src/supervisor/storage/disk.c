#include "supervisor/storage/disk.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/random.h"

/* The disk never outlives a boot, so it needs no journal, backups, checksums or barriers.
 * "discard" gives deleted files' space back to the host. */
#define FEATURES "sparse_super2,uninit_bg"
static const char *const mount_flags[] = {"nobarrier", "noinit_itable", "discard",
                                          "no_prefetch_block_bitmaps", NULL};

int disk_make_blank(const char *path, uint32_t size_mb, struct error *err)
{
    _auto_close_ int fd = -1;
    return image_create(path, size_mb, &fd, err) < 0 ? err->code
                                                     : image_format(path, FEATURES, err);
}

static int fill(const char *path, int image_fd, const char *blank, struct error *err)
{
    if (!blank)
        return image_format(path, FEATURES, err);

    _auto_close_ int fd = open(blank, O_RDONLY | O_CLOEXEC);
    return fd < 0 ? fail_errno(err, "open %s", blank) : image_copy(fd, image_fd, err);
}

int disk_create(const char *path, uint32_t size_mb, const char *blank, int *ret_mount_fd,
                struct error *err)
{
    _auto_close_ int image = -1, mount_fd = -1;
    _cleanup_(loop_close) struct loop loop = NO_LOOP;
    uint8_t key[DISK_KEY_SIZE];

    /* Attaching syncs the file, so it is filled afterwards. */
    if (image_create(path, size_mb, &image, err) < 0 ||
        image_attach(image, false, &loop, err) < 0 || fill(path, image, blank, err) < 0)
        return err->code;
    /* udev may have read the device while it was still empty. */
    if (ioctl(loop.fd, BLKFLSBUF) < 0)
        return fail_errno(err, "flush %s", loop.path);
    if (image_mount(&loop, mount_flags, &mount_fd, err) < 0)
        return err->code;

    random_bytes(key, sizeof key);
    int r = image_encrypt(mount_fd, key, err);
    explicit_bzero(key, sizeof key);
    if (r == 0)
        *ret_mount_fd = take_fd(&mount_fd);
    return r;
}

int disk_reopen(const char *path, int *ret_mount_fd, struct error *err)
{
    _auto_close_ int image = open(path, O_RDONLY | O_CLOEXEC);
    _cleanup_(loop_close) struct loop loop = NO_LOOP;

    if (image < 0)
        return fail_errno(err, "open %s", path);
    return image_find_loop(image, &loop, err) < 0
               ? err->code
               : image_mount(&loop, mount_flags, ret_mount_fd, err);
}

int disk_erase(const char *path, struct error *err)
{
    _auto_close_ int image = open(path, O_RDONLY | O_CLOEXEC);
    if (image < 0 && errno == ENOENT)
        return 0;
    if (image < 0 || flock(image, LOCK_EX) < 0 || unlink(path) < 0)
        return fail_errno(err, "erase %s", path);
    return 0;
}
