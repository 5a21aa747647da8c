#include "supervisor/storage/workspace.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <linux/loop.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/random.h"
#include "base/subprocess.h"

#define FEATURES "has_journal,metadata_csum,64bit,meta_bg"
#define DRAFT_SUFFIX ".draft"
#define SANDBOX_USER 1000
#define BLOCKS_PER_MB 256
#define RELEASE_WAIT_MS 3000 /* for a sandbox that has just ended to let go */
#define COPY_WAIT_MS 25000   /* for a copy of an unmounted one to finish */
#define RETRY_MS 5
#define EXT4_IOC_RESIZE_FS _IOW('f', 16, uint64_t)

static const char *const mount_flags[] = {"noinit_itable", NULL};

/* An image that is either ours alone, or in use on `loop`. */
struct held {
    int fd;
    struct loop loop;
    struct stat file;
};

#define _auto_held_ _cleanup_(let_go)
#define NOT_HELD ((struct held){.fd = -1, .loop.fd = -1})

static void let_go(struct held *image)
{
    loop_close(&image->loop);
    close_fd(&image->fd);
}

char *workspace_image_path(const struct instance *instance, const char *id)
{
    if (strlen(id) != WORKSPACE_ID_SIZE - 1 || id[strspn(id, RANDOM_ALPHANUMERIC)] != '\0')
        return NULL;
    return xasprintf("%s/workspaces/%s.img", instance->data, id);
}

static int hold(const char *path, bool alone, struct held *image, struct error *err)
{
    for (int64_t deadline = deadline_in(alone ? RELEASE_WAIT_MS : COPY_WAIT_MS);;
         clock_sleep_ms(RETRY_MS)) {
        let_go(image);
        if ((image->fd = open(path, O_RDWR | O_CLOEXEC)) < 0)
            return fail_errno(err, "open the workspace's image");

        bool have = flock(image->fd, LOCK_EX | LOCK_NB) == 0 ||
                    (!alone && image_find_loop(image->fd, &image->loop, err) == 0);
        /* It may have been replaced or deleted since the open. */
        if (have && fstat(image->fd, &image->file) == 0 && image->file.st_nlink > 0)
            return 0;
        if (clock_now_ms() > deadline)
            return fail(err, -EBUSY, "the workspace is in use");
    }
}

static int check_space(int fd, off_t wanted, int64_t reserve_mb, struct error *err)
{
    struct statvfs host;

    if (fstatvfs(fd, &host) < 0)
        return fail_errno(err, "look at the host's disk");
    if (wanted > 0 && (off_t)(host.f_bavail * host.f_frsize) - wanted < reserve_mb * (off_t)MIB)
        return fail(err, -ENOSPC, "the host's disk has no room for another %lld MB",
                    (long long)(wanted / (off_t)MIB));
    return 0;
}

static int allocate(int fd, off_t size, int64_t reserve_mb, struct error *err)
{
    struct stat file;

    if (fstat(fd, &file) < 0)
        return fail_errno(err, "look at the workspace's image");
    off_t missing = size - file.st_blocks * S_BLKSIZE;
    if (missing <= 0 && size <= file.st_size)
        return 0;
    if (check_space(fd, missing, reserve_mb, err) < 0)
        return err->code;
    return fallocate(fd, 0, 0, size) < 0 ? fail_errno(err, "allocate the workspace") : 0;
}

static int mount_held(struct held *image, int *ret_mount_fd, struct error *err)
{
    if (image->loop.fd < 0 && image_attach(image->fd, true, &image->loop, err) < 0)
        return err->code;

    /* EBUSY: the last user's file system is still on its way out. */
    int64_t deadline = deadline_in(RELEASE_WAIT_MS);
    while (image_mount(&image->loop, mount_flags, ret_mount_fd, err) < 0) {
        if (err->code != -EBUSY)
            return fail(err, -EUCLEAN, "the workspace's image is damaged: %s", err->message);
        if (clock_now_ms() > deadline)
            return err->code;
        clock_sleep_ms(RETRY_MS);
    }
    return 0;
}

static int open_root(int mount_fd, struct error *err)
{
    int fd = openat(mount_fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 ? fail_errno(err, "open the workspace") : fd;
}

/* Gives a finished draft its name, durably. */
static int publish(int fd, const char *draft, const char *path, struct error *err)
{
    if (fsync(fd) < 0 || rename(draft, path) < 0)
        return fail_errno(err, "store the workspace's image");
    return file_sync_parent(path, err);
}

static void remove_draft(char **draft)
{
    unlink(*draft);
    free_pointee(draft);
}

/* Also calls off whatever else is making this image, for that can no longer rename its draft. */
static char *clear_draft(const char *path)
{
    char *draft = xasprintf("%s" DRAFT_SUFFIX, path);

    unlink(draft);
    return draft;
}

int workspace_image_create(const char *path, uint32_t size_mb,
                           const uint8_t key[static DISK_KEY_SIZE], int64_t reserve_mb,
                           struct error *err)
{
    _cleanup_(remove_draft) char *draft = clear_draft(path);
    _auto_held_ struct held image = NOT_HELD;
    _auto_close_ int mount_fd = -1;

    if (access(path, F_OK) == 0)
        return fail(err, -EEXIST, "the workspace's image exists");
    /* mkfs may punch holes, so the space is taken after it. */
    if (image_create(draft, size_mb, &image.fd, err) < 0 ||
        check_space(image.fd, (off_t)(size_mb * MIB), reserve_mb, err) < 0 ||
        image_format(draft, FEATURES, err) < 0 ||
        allocate(image.fd, (off_t)(size_mb * MIB), reserve_mb, err) < 0 ||
        mount_held(&image, &mount_fd, err) < 0 || image_encrypt(mount_fd, key, err) < 0)
        return err->code;

    _auto_close_ int root = open_root(mount_fd, err);
    if (root < 0 || mkdirat(root, WORKSPACE_FILES, 0755) < 0 ||
        fchownat(root, WORKSPACE_FILES, SANDBOX_USER, SANDBOX_USER, 0) < 0 || syncfs(root) < 0)
        return fail_errno(err, "lay out the workspace");
    return publish(image.fd, draft, path, err);
}

int workspace_image_mount(const char *path, const uint8_t key[static DISK_KEY_SIZE],
                          int64_t reserve_mb, int *ret_mount_fd, struct error *err)
{
    _auto_held_ struct held image = NOT_HELD;
    _auto_close_ int mount_fd = -1;

    if (hold(path, false, &image, err) < 0 ||
        allocate(image.fd, image.file.st_size, reserve_mb, err) < 0 ||
        mount_held(&image, &mount_fd, err) < 0)
        return err->code;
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
    if (mount_held(image, &mount_fd, err) < 0)
        return err->code;

    _auto_close_ int root = open_root(mount_fd, err);
    if (root < 0 || ioctl(root, EXT4_IOC_RESIZE_FS, &blocks) < 0)
        return fail_errno(err, "grow the workspace");
    return 0;
}

/* resize2fs cannot be interrupted safely, so it works on a copy. */
static int grow_unused(const char *path, const struct held *image, uint32_t size_mb,
                       int64_t reserve_mb, struct error *err)
{
    _cleanup_(remove_draft) char *draft = clear_draft(path);
    _auto_close_ int fd = -1;
    off_t size = (off_t)(size_mb * MIB);

    if (image_create(draft, size_mb, &fd, err) < 0 || allocate(fd, size, reserve_mb, err) < 0 ||
        image_copy(image->fd, fd, err) < 0)
        return err->code;
    /* e2fsck ends with 1 when it has mended something, and resize2fs judges the outcome. */
    (void)subprocess_run((const char *[]){"e2fsck", "-fp", draft, NULL}, -1, err);
    if (subprocess_run((const char *[]){"resize2fs", draft, NULL}, -1, err) < 0 ||
        allocate(fd, size, reserve_mb, err) < 0)
        return err->code;
    return publish(fd, draft, path, err);
}

int workspace_image_grow(const char *path, uint32_t size_mb, int64_t reserve_mb, struct error *err)
{
    _auto_held_ struct held image = NOT_HELD;
    off_t size = (off_t)(size_mb * MIB);

    if (hold(path, false, &image, err) < 0)
        return err->code;
    if (size < image.file.st_size)
        return fail(err, -EINVAL, "a workspace cannot shrink");

    if (image.loop.fd >= 0) {
        /* Without CAP_SYS_RESOURCE, only an unmounted file system can grow. */
        int r = allocate(image.fd, size, reserve_mb, err) ?: grow_in_use(&image, size_mb, err);
        if (r != -EPERM)
            return r;
        if (ftruncate(image.fd, image.file.st_size) < 0 ||
            ioctl(image.loop.fd, LOOP_SET_CAPACITY) < 0 || hold(path, true, &image, err) < 0)
            return fail(err, -EBUSY,
                        "on this host a workspace can grow only while it is not in use");
    }
    return grow_unused(path, &image, size_mb, reserve_mb, err);
}

/* A frozen file system outlives whoever froze it, and its writers cannot even be killed. So the
 * thaw falls to a child, which waits for the returned descriptor to close, however that happens. */
static int start_thawer(int root, pid_t *ret_pid, struct error *err)
{
    int ends[2];
    char never;

    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno(err, "make a pipe");
    _auto_close_ int read_end = ends[0], write_end = ends[1];

    if ((*ret_pid = fork()) == 0) {
        setsid();
        close(write_end);
        _exit(read(read_end, &never, 1) < 0 || ioctl(root, FITHAW, 0) < 0);
    }
    return *ret_pid < 0 ? fail_errno(err, "start a process") : take_fd(&write_end);
}

static int copy_frozen(struct held *source, int target_fd, struct error *err)
{
    _auto_close_ int mount_fd = -1;
    pid_t thawer = 0;

    if (mount_held(source, &mount_fd, err) < 0)
        return err->code;
    _auto_close_ int root = open_root(mount_fd, err);
    if (root < 0)
        return root;

    /* Copies take turns. So if it is frozen already, one of them died and we finish its turn. */
    flock(root, LOCK_EX);
    int trigger = start_thawer(root, &thawer, err);
    if (trigger < 0)
        return trigger;
    int r = ioctl(root, FIFREEZE, 0) < 0 && errno != EBUSY ? fail_errno(err, "freeze the workspace")
                                                           : image_copy(source->fd, target_fd, err);
    close(trigger);
    waitpid(thawer, NULL, 0);
    return r;
}

/* Takes the space first, so that copies made at the same time cannot each count on it. */
static int allocate_like(int source_fd, int fd, int64_t reserve_mb, struct error *err)
{
    for (off_t hole = 0, data; (data = lseek(source_fd, hole, SEEK_DATA)) >= 0;) {
        hole = lseek(source_fd, data, SEEK_HOLE);
        if (check_space(fd, hole - data, reserve_mb, err) < 0)
            return err->code;
        if (fallocate(fd, 0, data, hole - data) < 0)
            return fail_errno(err, "allocate the copy");
    }
    return 0;
}

int workspace_image_copy(const char *source, const char *target, int64_t reserve_mb,
                         struct error *err)
{
    _cleanup_(remove_draft) char *draft = clear_draft(target);
    _auto_held_ struct held from = NOT_HELD, replaced = NOT_HELD;
    _auto_close_ int fd = -1;

    if ((hold(target, true, &replaced, err) < 0 && err->code != -ENOENT) ||
        hold(source, false, &from, err) < 0 ||
        image_create(draft, (uint32_t)(from.file.st_size / (off_t)MIB), &fd, err) < 0 ||
        (replaced.fd >= 0 ? allocate(fd, from.file.st_size, reserve_mb, err)
                          : allocate_like(from.fd, fd, reserve_mb, err)) < 0 ||
        (from.loop.fd >= 0 ? copy_frozen(&from, fd, err) : image_copy(from.fd, fd, err)) < 0)
        return err->code;
    return publish(fd, draft, target, err);
}

int workspace_image_delete(const char *path, struct error *err)
{
    _auto_held_ struct held image = NOT_HELD;

    free(clear_draft(path));
    if (hold(path, true, &image, err) < 0)
        return err->code == -ENOENT ? 0 : err->code;
    return unlink(path) < 0 ? fail_errno(err, "delete the workspace's image") : 0;
}

void workspace_images_remove_drafts(const struct instance *instance)
{
    _auto_free_ char *path = xasprintf("%s/workspaces", instance->data);
    _auto_closedir_ DIR *folder = opendir(path);

    for (const char *name; folder && (name = directory_next(folder));) {
        if (!slice_ends_with(slice_of(name), DRAFT_SUFFIX))
            continue;
        _auto_close_ int fd = openat(dirfd(folder), name, O_RDONLY | O_CLOEXEC);
        if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0)
            unlinkat(dirfd(folder), name, 0);
    }
}
