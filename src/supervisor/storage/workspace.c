#include "supervisor/storage/workspace.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <linux/loop.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/random.h"
#include "base/subprocess.h"
#include "supervisor/storage/held.h"

#define FEATURES "has_journal,metadata_csum,64bit,meta_bg"
#define SANDBOX_USER 1000
#define BLOCKS_PER_MB 256
#define EXT4_IOC_RESIZE_FS _IOW('f', 16, uint64_t)

char *workspace_image_path(const struct instance *instance, const char *id)
{
    if (!random_text_is_valid(id, WORKSPACE_ID_SIZE, RANDOM_ALPHANUMERIC))
        return NULL;
    return xasprintf("%s/workspaces/%s.img", instance->data, id);
}

int workspace_image_create(const char *path, uint32_t size_mb,
                           const uint8_t key[static DISK_KEY_SIZE], int64_t reserve_mb,
                           struct error *err)
{
    _cleanup_(image_remove_draft) char *draft = image_clear_draft(path);
    _auto_held_ struct held image = NOT_HELD;
    _auto_close_ int mount_fd = -1;

    if (access(path, F_OK) == 0)
        return fail(err, -EEXIST, "the workspace's image exists");
    /* mkfs may punch holes, so the space is taken after it. */
    if (image_create(draft, size_mb, &image.fd, err) < 0 ||
        image_check_space(image.fd, (off_t)(size_mb * MIB), reserve_mb, err) < 0 ||
        image_format(draft, FEATURES, err) < 0 ||
        image_allocate(image.fd, (off_t)(size_mb * MIB), reserve_mb, err) < 0 ||
        held_mount(&image, &mount_fd, err) < 0 || image_encrypt(mount_fd, key, err) < 0)
        return err->code;

    _auto_close_ int root = workspace_open_root(mount_fd, err);
    if (root < 0 || mkdirat(root, WORKSPACE_FILES, 0755) < 0 ||
        fchownat(root, WORKSPACE_FILES, SANDBOX_USER, SANDBOX_USER, 0) < 0 || syncfs(root) < 0)
        return fail_errno(err, "lay out the workspace");
    return image_publish(image.fd, draft, path, err);
}

int workspace_image_mount(const char *path, const uint8_t key[static DISK_KEY_SIZE],
                          int64_t reserve_mb, int *ret_mount_fd, struct error *err)
{
    _auto_held_ struct held image = NOT_HELD;
    _auto_close_ int mount_fd = -1;

    if (held_open(path, false, &image, err) < 0 ||
        image_allocate(image.fd, image.file.st_size, reserve_mb, err) < 0 ||
        held_mount(&image, &mount_fd, err) < 0)
        return err->code;
    workspace_thaw_if_abandoned(mount_fd);
    if (image_unlock(mount_fd, key, err) < 0)
        return err->code == -EKEYREJECTED
                   ? err->code
                   : fail(err, -EUCLEAN, "the workspace's image is damaged: %s", err->message);

    *ret_mount_fd = take_fd(&mount_fd);
    return 0;
}

static int grow_in_use(struct held *image, uint32_t size_mb, struct error *err)
{
    uint64_t blocks = (uint64_t)size_mb * BLOCKS_PER_MB;
    _auto_close_ int mount_fd = -1;

    if (ioctl(image->loop.fd, LOOP_SET_CAPACITY) < 0)
        return fail_errno(err, "grow %s", image->loop.path);
    if (held_mount(image, &mount_fd, err) < 0)
        return err->code;

    _auto_close_ int root = workspace_open_root(mount_fd, err);
    if (root < 0 || ioctl(root, EXT4_IOC_RESIZE_FS, &blocks) < 0)
        return fail_errno(err, "grow the workspace");
    return 0;
}

/* resize2fs cannot be interrupted safely, so it works on a copy. */
static int grow_unused(const char *path, const struct held *image, uint32_t size_mb,
                       int64_t reserve_mb, struct error *err)
{
    _cleanup_(image_remove_draft) char *draft = image_clear_draft(path);
    _auto_close_ int fd = -1;
    off_t size = (off_t)(size_mb * MIB);

    if (image_create(draft, size_mb, &fd, err) < 0 ||
        image_allocate(fd, size, reserve_mb, err) < 0 || image_copy(image->fd, fd, err) < 0)
        return err->code;
    /* e2fsck ends with 1 when it has mended something, and resize2fs judges the outcome. */
    (void)subprocess_run((const char *[]){"e2fsck", "-fp", draft, NULL}, -1, err);
    if (subprocess_run((const char *[]){"resize2fs", draft, NULL}, -1, err) < 0 ||
        image_allocate(fd, size, reserve_mb, err) < 0)
        return err->code;
    return image_publish(fd, draft, path, err);
}

int workspace_image_grow(const char *path, uint32_t size_mb, int64_t reserve_mb, struct error *err)
{
    _auto_held_ struct held image = NOT_HELD;
    off_t size = (off_t)(size_mb * MIB);

    if (held_open(path, false, &image, err) < 0)
        return err->code;
    if (size < image.file.st_size)
        return fail(err, -EINVAL, "a workspace cannot shrink");

    if (image.loop.fd >= 0) {
        /* Without CAP_SYS_RESOURCE, only an unmounted file system can grow. */
        int r =
            image_allocate(image.fd, size, reserve_mb, err) ?: grow_in_use(&image, size_mb, err);
        if (r != -EPERM)
            return r;
        if (ftruncate(image.fd, image.file.st_size) < 0 ||
            ioctl(image.loop.fd, LOOP_SET_CAPACITY) < 0 || held_open(path, true, &image, err) < 0)
            return fail(err, -EBUSY,
                        "on this host a workspace can grow only while it is not in use");
    }
    return grow_unused(path, &image, size_mb, reserve_mb, err);
}

int workspace_image_copy(const char *source, const char *target, int64_t reserve_mb,
                         struct error *err)
{
    _cleanup_(image_remove_draft) char *draft = image_clear_draft(target);
    _auto_held_ struct held from = NOT_HELD, replaced = NOT_HELD;
    _auto_close_ int fd = -1;

    if ((held_open(target, true, &replaced, err) < 0 && err->code != -ENOENT) ||
        held_open(source, false, &from, err) < 0 ||
        image_create(draft, (uint32_t)(from.file.st_size / (off_t)MIB), &fd, err) < 0 ||
        (replaced.fd >= 0 ? image_allocate(fd, from.file.st_size, reserve_mb, err)
                          : image_allocate_like(from.fd, fd, reserve_mb, err)) < 0 ||
        (from.loop.fd >= 0 ? held_copy_frozen(&from, fd, err) : image_copy(from.fd, fd, err)) < 0)
        return err->code;
    return image_publish(fd, draft, target, err);
}

int workspace_image_delete(const char *path, struct error *err)
{
    _auto_held_ struct held image = NOT_HELD;

    free(image_clear_draft(path));
    if (held_open(path, true, &image, err) < 0)
        return err->code == -ENOENT ? 0 : err->code;
    return unlink(path) < 0 ? fail_errno(err, "delete the workspace's image") : 0;
}

static void recover(int folder, const char *name)
{
    _auto_held_ struct held image = NOT_HELD;
    _auto_close_ int mount_fd = -1;
    bool is_draft = slice_ends_with(slice_of(name), DRAFT_SUFFIX);
    struct error ignored;

    if ((image.fd = openat(folder, name, O_RDONLY | O_CLOEXEC)) < 0)
        return;
    bool is_unused = flock(image.fd, LOCK_EX | LOCK_NB) == 0;
    if (is_draft && is_unused)
        unlinkat(folder, name, 0);
    else if (!is_draft && !is_unused && image_find_loop(image.fd, &image.loop, &ignored) == 0 &&
             held_mount(&image, &mount_fd, &ignored) == 0)
        workspace_thaw_if_abandoned(mount_fd);
}

void workspace_images_recover(const struct instance *instance)
{
    _auto_free_ char *path = xasprintf("%s/workspaces", instance->data);
    _auto_closedir_ DIR *folder = opendir(path);

    for (const char *name; folder && (name = directory_next(folder));)
        recover(dirfd(folder), name);
}
