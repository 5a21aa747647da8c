#include "supervisor/storage/disk.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/random.h"

#define RELEASE_WAIT_MS 1000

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
    if (image_mount(&loop, mount_flags, false, &mount_fd, err) < 0)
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
               : image_mount(&loop, mount_flags, false, ret_mount_fd, err);
}

static int cut_off_users(const char *path, int image_fd, struct error *err)
{
    _auto_close_ int mount_fd = -1;

    if (disk_reopen(path, &mount_fd, err) < 0 || image_shut_down(mount_fd, err) < 0)
        return err->code;
    return ftruncate(image_fd, 0) < 0 ? fail_errno(err, "empty %s", path) : 0;
}

/* Another sandbox may hold one of its files for ever, and must not keep erasers waiting. */
static int await_release(const char *path, int image_fd, struct error *err)
{
    for (int64_t end = deadline_in(RELEASE_WAIT_MS); flock(image_fd, LOCK_EX | LOCK_NB) < 0;
         clock_sleep_ms(1)) {
        if (errno != EWOULDBLOCK)
            return fail_errno(err, "lock %s", path);
        if (clock_now_ms() < end)
            continue;
        /* That fails if the file system is on its way out after all. */
        if (cut_off_users(path, image_fd, err) == 0)
            return 0;
        end = deadline_in(RELEASE_WAIT_MS);
    }
    return 0;
}

int disk_erase(const char *path, struct error *err)
{
    _auto_close_ int image = open(path, O_RDWR | O_CLOEXEC);

    if (image < 0)
        return errno == ENOENT ? 0 : fail_errno(err, "erase %s", path);
    if (await_release(path, image, err) < 0)
        return err->code;
    return unlink(path) < 0 ? fail_errno(err, "erase %s", path) : 0;
}
