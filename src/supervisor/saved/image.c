#include "supervisor/saved/image.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/random.h"
#include "supervisor/saved/files.h"
#include "supervisor/saved/holder.h"
#include "supervisor/saved/saved.h"
#include "supervisor/storage/held.h"

#define SUFFIX ".img"
#define MANIFEST "manifest"
#define ROOT_NOTE "trusted.areia.root"
#define UNSEALED_NOTE "trusted.areia.unsealed"
#define FEATURES "sparse_super2,uninit_bg" /* no journal: it is whole before it has a name */
#define READ_AHEAD_SECTORS (8 * MIB / 512)
#define SHARE_WAIT_MS 30000

static bool is_name(const char *name)
{
    return random_text_is_valid(name, SAVED_ID_SIZE, RANDOM_ALPHANUMERIC);
}

static int locate(const struct instance *instance, const char *name, char **ret_path,
                  struct error *err)
{
    if (!is_name(name))
        return fail(err, -EINVAL, "the name of the saved state is malformed");
    *ret_path = xasprintf("%s/saved/%s" SUFFIX, instance->data, name);
    return 0;
}

static int open_folder(struct saved_image *image, struct error *err)
{
    image->folder = openat(image->mount, IMAGE_SECRET_FOLDER, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return image->folder < 0 ? fail_errno(err, "open the saved state") : 0;
}

int saved_image_shift(struct saved_image *image, uid_t root_uid, struct error *err)
{
    close_fd(&image->folder);
    return files_shift_owners(image->mount, root_uid, err) ?: open_folder(image, err);
}

int saved_image_create(const struct instance *instance, const struct saved_order *order,
                       uint32_t size_mb, uid_t root_uid, struct saved_image *ret_image,
                       struct error *err)
{
    static const char *const flags[] = {"nobarrier", "noinit_itable", "no_prefetch_block_bitmaps",
                                        NULL};
    _auto_free_ char *folder = xasprintf("%s/saved", instance->data);
    _cleanup_(loop_close) struct loop loop = NO_LOOP;

    if (locate(instance, order->id, &ret_image->path, err) < 0)
        return err->code;
    if (access(ret_image->path, F_OK) == 0)
        return fail(err, -EEXIST, "the saved state exists");
    ret_image->store = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    ret_image->file = openat(ret_image->store, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (ret_image->file < 0 || flock(ret_image->file, LOCK_EX) < 0 ||
        ftruncate(ret_image->file, (off_t)(size_mb * MIB)) < 0)
        return fail_errno(err, "create an image in %s", folder);

    /* As for a disk: attaching syncs the file, and udev may read the device while it is empty. */
    _auto_free_ char *nameless = xasprintf("/proc/%d/fd/%d", getpid(), ret_image->file);
    if (image_attach(ret_image->file, false, &loop, err) < 0 ||
        image_format(nameless, FEATURES, err) < 0)
        return err->code;
    if (ioctl(loop.fd, BLKFLSBUF) < 0)
        return fail_errno(err, "flush %s", loop.path);
    if (image_mount(&loop, flags, false, &ret_image->mount, err) < 0 ||
        image_encrypt(ret_image->mount, order->key, err) < 0)
        return err->code;

    ret_image->folder = -1;
    ret_image->manifest.version = MANIFEST_VERSION;
    return saved_image_shift(ret_image, root_uid, err);
}

/* Flushes all into the file, and lets readers share the file system with its cache. */
static int seal(const struct saved_image *image)
{
    _auto_close_ int context = fspick(image->mount, "", FSPICK_EMPTY_PATH | FSPICK_CLOEXEC);

    if (context < 0 || syncfs(image->folder) < 0 ||
        fsconfig(context, FSCONFIG_SET_FLAG, "ro", NULL, 0) < 0)
        return -1;
    return fsconfig(context, FSCONFIG_CMD_RECONFIGURE, NULL, NULL, 0);
}

int saved_image_publish(struct saved_image *image, bool durable, uint64_t *ret_bytes,
                        struct error *err)
{
    const struct slice manifest = {(const char *)&image->manifest, sizeof image->manifest};
    const char *root = image->manifest.template_root;
    struct stat file;

    if (files_write(image->folder, MANIFEST, manifest, 0600, err) < 0)
        return err->code;
    fsetxattr(image->file, ROOT_NOTE, root, strlen(root), 0);
    int r = durable ? seal(image) ?: fsync(image->file)
                    : fsetxattr(image->file, UNSEALED_NOTE, "", 0, 0);
    if (r < 0 || fstat(image->file, &file) < 0)
        return fail_errno(err, "write the saved state");
    if (linkat(image->file, "", image->store, basename(image->path), AT_EMPTY_PATH) < 0)
        return fail_errno(err, "name the saved state");

    *ret_bytes = (uint64_t)file.st_blocks * S_BLKSIZE;
    if (!durable)
        holder_start(image);
    /* The first fsync() knew of no link to the file. */
    if (durable && (fsync(image->file) < 0 || fsync(image->store) < 0))
        return fail_errno(err, "write the saved state");
    return 0;
}

static int try_mount(struct saved_image *image, struct error *err)
{
    const bool is_sealed = getxattr(image->path, UNSEALED_NOTE, NULL, 0) < 0;
    /* To be shared, a file system must be asked for as it is. Our mount of it can still differ. */
    const char *const flags[] = {is_sealed ? "ro" : "rw", "no_prefetch_block_bitmaps", NULL};
    struct mount_attr read_only = {.attr_set = MOUNT_ATTR_RDONLY};
    _cleanup_(loop_close) struct loop loop = NO_LOOP;
    _auto_close_ int file = open(image->path, (is_sealed ? O_RDONLY : O_RDWR) | O_CLOEXEC);

    if (file < 0)
        return fail_errno(err, "open the saved state");
    image->is_shared = flock(file, LOCK_EX | LOCK_NB) < 0;
    int r = image->is_shared ? image_find_loop(file, &loop, err)
                             : image_attach(file, false, &loop, err);
    if (r < 0)
        return r;
    ioctl(loop.fd, BLKRASET, READ_AHEAD_SECTORS);
    if (image_mount(&loop, flags, false, &image->mount, err) < 0)
        return err->code;
    if (mount_setattr(image->mount, "", AT_EMPTY_PATH, &read_only, sizeof read_only) < 0)
        return fail_errno(err, "make the saved state read-only");
    return 0;
}

int saved_image_open(const struct instance *instance, const struct saved_order *order,
                     struct saved_image *ret_image, struct error *err)
{
    struct manifest *manifest = &ret_image->manifest;
    int64_t deadline = deadline_in(SHARE_WAIT_MS);

    if (locate(instance, order->id, &ret_image->path, err) < 0)
        return err->code;
    /* Another reader may be just attaching it, or just letting go. */
    while (try_mount(ret_image, err) < 0) {
        if ((err->code != -ENXIO && err->code != -EBUSY) || clock_now_ms() > deadline)
            return err->code;
        clock_sleep_ms(2);
    }
    if (image_unlock(ret_image->mount, order->key, err) < 0 || open_folder(ret_image, err) < 0)
        return err->code;

    _auto_close_ int fd = openat(ret_image->folder, MANIFEST, O_RDONLY | O_CLOEXEC);
    ssize_t size = fd < 0 ? -1 : read(fd, manifest, sizeof *manifest);
    if (size >= (ssize_t)sizeof manifest->version && manifest->version > MANIFEST_VERSION)
        return fail(err, -EPROTO, "the state was saved by a newer Areia");
    if (size != sizeof *manifest || manifest->workspace_count > SANDBOX_WORKSPACES_MAX ||
        manifest->exempt_count > GUEST_TASKS || manifest->template_root[PATH_MAX - 1])
        return fail(err, -EUCLEAN, "the saved state is damaged");

    _auto_free_ char *root = saved_image_root(instance, order->id);
    if (!root || strcmp(root, manifest->template_root) == 0)
        return 0;
    slice_copy(slice_of(root), manifest->template_root, sizeof manifest->template_root);
    return saved_pin_template(root, manifest->template_pin, err);
}

char *saved_image_root(const struct instance *instance, const char *name)
{
    _auto_free_ char *path = NULL;
    char root[PATH_MAX] = "";
    struct error ignored;

    if (locate(instance, name, &path, &ignored) < 0 ||
        getxattr(path, ROOT_NOTE, root, sizeof root - 1) <= 0)
        return NULL;
    return xstrdup(root);
}

int saved_image_export(const struct instance *instance, const char *name, int *ret_fd,
                       struct error *err)
{
    _auto_free_ char *path = NULL;

    if (locate(instance, name, &path, err) < 0)
        return err->code;
    *ret_fd = open(path, O_RDONLY | O_CLOEXEC);
    return *ret_fd < 0 ? fail_errno(err, "open the saved state") : 0;
}

/* A copy, because the caller can still write to its file. */
int saved_image_import(const struct instance *instance, const char *name, const char *root,
                       int source_fd, const struct voucher *voucher, int64_t reserve_mb,
                       struct error *err)
{
    _auto_free_ char *folder = xasprintf("%s/saved", instance->data), *path = NULL;
    _auto_close_ int fd = open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);

    if (fd < 0)
        return fail_errno(err, "create an image in %s", folder);
    if (locate(instance, name, &path, err) < 0 ||
        image_take_copy(source_fd, voucher, fd, reserve_mb, err) < 0)
        return err->code;
    if (fsetxattr(fd, ROOT_NOTE, root, strlen(root), 0) < 0 || fsync(fd) < 0 ||
        linkat(fd, "", AT_FDCWD, path, AT_EMPTY_PATH) < 0)
        return fail_errno(err, "store the saved state");
    return 0;
}

int saved_image_delete(const struct instance *instance, const char *name, struct error *err)
{
    _auto_free_ char *path = NULL;

    if (locate(instance, name, &path, err) < 0)
        return err->code;
    return unlink(path) < 0 && errno != ENOENT ? fail_errno(err, "delete %s", path) : 0;
}

int saved_image_next(const struct instance *instance, const char *after,
                     struct saved_status *ret_status, struct error *err)
{
    _auto_free_ char *path = xasprintf("%s/saved", instance->data);
    _auto_closedir_ DIR *folder = opendir(path);
    struct saved_status first = {0}, other = {0};

    for (const char *name; (name = directory_next(folder));) {
        struct slice rest = slice_of(name), stem;
        struct stat file;

        if (slice_take_until(&rest, '.', &stem) && slice_copy(stem, other.id, sizeof other.id) &&
            is_name(other.id) && strcmp(other.id, after) > 0 &&
            (!*first.id || strcmp(other.id, first.id) < 0) &&
            fstatat(dirfd(folder), name, &file, 0) == 0) {
            first = other;
            first.bytes = (uint64_t)file.st_blocks * S_BLKSIZE;
        }
    }
    *ret_status = first;
    return *first.id ? 0 : fail(err, -ENOENT, "no more saved states");
}
