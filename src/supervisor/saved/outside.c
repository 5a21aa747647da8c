#include "supervisor/saved/outside.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mount.h>
#include <unistd.h>

#include "base/beneath.h"
#include "base/fd.h"
#include "base/file.h"
#include "supervisor/layers/stack.h"
#include "supervisor/payload.h"
#include "supervisor/saved/files.h"
#include "supervisor/saved/survey.h"
#include "supervisor/storage/workspace.h"

#define OWN_TOOLS IMAGE_SECRET_FOLDER GUEST_TOOLS /* on the disk */
#define SMALL_FILE_MAX MIB
#define VARINT_SIZE 5 /* of any uid from UID_FIRST on */

static int copy_to_disk(const struct saved_image *image, const char *name, int disk_mount_fd,
                        struct error *err)
{
    _auto_close_ int folder = openat(disk_mount_fd, IMAGE_SECRET_FOLDER, O_PATH | O_CLOEXEC);
    return files_copy(image->folder, name, folder, err);
}

int outside_fill_disk(struct saved_image *image, const struct rootfs_parts *parts,
                      struct error *err)
{
    return saved_image_shift(image, parts->root_uid, err)
               ?: copy_to_disk(image, basename(ROOTFS_UPPER), parts->disk_mount_fd, err);
}

/* The new /dev is emptied first, or cp would write through its links. In a state from an older
 * release, the saved one could itself be a link. */
static int refill_devices(const struct saved_image *image, struct error *err)
{
    _auto_closedir_ DIR *devices = opendir("root/dev");
    _auto_close_ int saved =
        openat(image->folder, "dev", O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

    if (!devices || saved < 0)
        return fail_errno(err, "open /dev");
    for (const char *name; (name = directory_next(devices));)
        if (unlinkat(dirfd(devices), name, 0) < 0 && errno != EISDIR)
            return fail_errno(err, "remove /dev/%s", name);
    if (umount2("root/dev/shm", 0) < 0)
        return fail_errno(err, "unmount /dev/shm");
    return files_copy(saved, ".", dirfd(devices), err);
}

static int provide(struct criu *criu, const char *name, int tree)
{
    criu_add(criu, "--external=mnt[%s]:" CRIU_MOUNTS "/%s", name, name);
    return criu_add_mount(criu, name, tree);
}

static int clone_read_only(int folder, const char *path, struct error *err)
{
    struct mount_attr attributes = {
        .attr_set = MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV,
        .attr_clr = MOUNT_ATTR_NOSYMFOLLOW,
    };
    _auto_close_ int tree = files_clone_mount(folder, path, err);

    if (tree >= 0 && mount_setattr(tree, "", AT_EMPTY_PATH, &attributes, sizeof attributes) < 0)
        return fail_errno(err, "make %s read-only", path);
    return tree < 0 ? err->code : take_fd(&tree);
}

static int provide_workspace(struct criu *criu, const char *id, int users, struct error *err)
{
    const struct saved_task *task = criu->task;
    const struct saved_workspace *given = task->order->workspaces;
    const struct saved_workspace *end = given + SANDBOX_WORKSPACES_MAX;
    _auto_free_ char *path = workspace_image_path(task->site->instance, id);
    struct mount_attr attributes = {.attr_set = MOUNT_ATTR_IDMAP, .userns_fd = (uint64_t)users};
    int mount_fd, tree;

    while (given < end && strncmp(given->id, id, WORKSPACE_ID_SIZE) != 0)
        given++;
    if (given == end || !path || access(path, F_OK) < 0)
        return fail(err, -ESTALE, "the sandbox's workspace %s has been deleted", id);
    if (workspace_image_mount(path, given->key, task->settings->disk_reserve_mb, &mount_fd, err) <
            0 ||
        files_attach(mount_fd, task->site->stage, err) < 0 ||
        (tree = files_clone_mount(mount_fd, WORKSPACE_FILES, err)) < 0)
        return err->code;
    if (mount_setattr(tree, "", AT_EMPTY_PATH, &attributes, sizeof attributes) < 0)
        return fail_errno(err, "shift the owners of workspace %s", id);
    return provide(criu, id, tree);
}

static int open_within(int root, const char *path)
{
    struct open_how how = {.flags = O_RDONLY | O_NONBLOCK,
                           .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_SYMLINKS};

    return open_resolved(root, path, how);
}

/* From read-only mounts of their own, as the zygote had them. */
static int provide_borrowed(struct criu *criu, const struct saved_image *image, int tools,
                            struct error *err)
{
    _auto_buffer_ struct buffer list = BUFFER(SMALL_FILE_MAX);
    int template;

    if (file_read(image->folder, SAVED_MEMORY "/" BORROWED_LIST, &list, err) < 0)
        return err->code;
    if (list.len == 0)
        return 0;
    if (stack_reveal(image->manifest.template_root, err) < 0 ||
        (template = clone_read_only(AT_FDCWD, image->manifest.template_root, err)) < 0)
        return err->code;

    for (struct slice rest = buffer_slice(&list), name, path;
         slice_take_until(&rest, '\0', &name) && slice_take_until(&rest, '\0', &path) &&
         path.len;) {
        int root = path.ptr[0] == BORROWED_FROM_TOOLS ? tools : template;
        int fd = open_within(root, path.ptr + 1);
        if (fd < 0)
            return fail_errno(err, "open a file that the kernel had mapped");
        criu_add(criu, "--inherit-fd=fd[%d]:%s", criu_add_fd(criu, fd), name.ptr);
    }
    return 0;
}

static void encode_varint(uid_t uid, uint8_t bytes[static VARINT_SIZE])
{
    for (size_t i = 0; i < VARINT_SIZE; i++, uid >>= 7)
        bytes[i] = (uint8_t)((uid & 0x7f) | (i + 1 < VARINT_SIZE ? 0x80 : 0));
}

/* CRIU stores ids as the sandbox sees them, but for the two maps of its user namespace. A copy of
 * that one file, with the new block, is mounted over it. */
static int renumber_users(struct criu *criu, const struct saved_image *image, uid_t root_uid,
                          struct error *err)
{
    _auto_closedir_ DIR *images =
        fdopendir(openat(image->folder, SAVED_MEMORY, O_RDONLY | O_CLOEXEC));
    uint8_t old[VARINT_SIZE], new[VARINT_SIZE];
    const char *name;

    while ((name = directory_next(images)) && !slice_starts_with(slice_of(name), "userns-"))
        continue;
    if (!name)
        return fail(err, -EUCLEAN, "the saved state is damaged");
    criu->revised_name = xstrdup(name);
    criu->revised = BUFFER(SMALL_FILE_MAX);
    if (file_read(dirfd(images), name, &criu->revised, err) < 0)
        return err->code;

    encode_varint(image->manifest.root_uid, old);
    encode_varint(root_uid, new);
    for (size_t at = 0; at + VARINT_SIZE <= criu->revised.len; at++)
        if (memcmp(criu->revised.data + at, old, VARINT_SIZE) == 0)
            memcpy(criu->revised.data + at, new, VARINT_SIZE);
    return 0;
}

static bool has_current_tools(const struct saved_image *image)
{
    _auto_close_ int fd = open_within(image->folder, GUEST_TOOLS "/" PAYLOAD_DIGEST_FILE);
    char digest[128] = "";

    return read(fd, digest, sizeof digest - 1) > 0 && strcmp(digest, payload_digest()) == 0;
}

/* The stage is the current folder. */
static int clone_tools(bool has_own, int disk_mount_fd, struct error *err)
{
    return has_own ? clone_read_only(disk_mount_fd, OWN_TOOLS, err)
                   : clone_read_only(AT_FDCWD, "tools", err);
}

static int provide_root(struct criu *criu, struct saved_image *image, struct rootfs_parts *parts,
                        bool has_own_tools, struct error *err)
{
    const int disk = parts->disk_mount_fd;

    if (outside_fill_disk(image, parts, err) < 0 ||
        (has_own_tools && copy_to_disk(image, &GUEST_TOOLS[1], disk, err) < 0) ||
        files_attach(image->mount, criu->task->site->stage, err) < 0 ||
        rootfs_assemble(parts, err) < 0 || refill_devices(image, err) < 0)
        return err->code;

    criu_add(criu, "--root=" CRIU_MOUNTS "/root");
    return criu_add_mount(criu, "root", files_clone_mount(AT_FDCWD, "root", err))
               ?: provide(criu, OUTSIDE_DEV, files_clone_mount(AT_FDCWD, "root/dev", err))
               ?: provide(criu, OUTSIDE_SYS, files_clone_mount(AT_FDCWD, "root/sys", err))
               ?: provide(criu, OUTSIDE_EMPTY, files_clone_mount(AT_FDCWD, "empty", err))
               ?: provide(criu, OUTSIDE_TOOLS, clone_tools(has_own_tools, disk, err));
}

int outside_provide(struct criu *criu, struct saved_image *image, const struct launched *launched,
                    struct error *err)
{
    const struct manifest *manifest = &image->manifest;
    const bool has_own_tools = !has_current_tools(image); /* it is from before an upgrade */
    struct rootfs_parts parts = {
        .template_root = manifest->template_root,
        .disk_mount_fd = launched->fds[LAUNCHED_FD_DISK],
        .root_uid = launched->root_uid,
        .cpu = manifest->cpu,
    };

    if (files_open_block(parts.root_uid, &parts.user_namespace_fd, err) < 0 ||
        provide_root(criu, image, &parts, has_own_tools, err) < 0 ||
        criu_add_mount(criu, CRIU_IMAGES, files_clone_mount(image->folder, SAVED_MEMORY, err)) <
            0 ||
        renumber_users(criu, image, parts.root_uid, err) < 0)
        return err->code;
    for (size_t i = 0; i < manifest->workspace_count; i++)
        if (provide_workspace(criu, manifest->workspaces[i], parts.user_namespace_fd, err) < 0)
            return err->code;

    int tools = clone_tools(has_own_tools, parts.disk_mount_fd, err);
    return tools < 0 ? tools : provide_borrowed(criu, image, tools, err);
}
