#include "vm/share/operations.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/buffer.h"
#include "vm/share/remote.h"

#define REQUEST(...) ((struct share_request){__VA_ARGS__})
#define NO_DATA SLICE("")

static struct share_remote *remote(void)
{
    return fuse_get_context()->private_data;
}

static struct share_file *file_of(const struct fuse_file_info *info)
{
    return (struct share_file *)(uintptr_t)info->fh; /* NOLINT(performance-no-int-to-ptr) */
}

static int call(const char *path, struct share_request request, struct slice data)
{
    return share_call(remote(), path, NULL, request, data);
}

static int call_open(const char *path, const struct fuse_file_info *info,
                     struct share_request request, struct slice data)
{
    return share_call(remote(), path, file_of(info), request, data);
}

/* As getxattr() does: the length, which is all that a `size` of 0 asks for. */
static int copy_reply(int result, void *to, size_t size)
{
    struct slice reply = remote()->reply;

    if (result < 0)
        return result;
    if (size > 0 && reply.len > size)
        return -ERANGE;
    if (size > 0)
        memcpy(to, reply.ptr, reply.len);
    return (int)reply.len;
}

static int no_count(int result)
{
    return result < 0 ? result : 0;
}

static void *on_init(struct fuse_conn_info *connection, struct fuse_config *config)
{
    /* Other sandboxes change the same files, so nothing is remembered. */
    config->entry_timeout = config->attr_timeout = config->negative_timeout = 0;
    config->use_ino = 1;
    connection->max_write = SHARE_DATA_MAX;
    /* The kernel then clears setuid bits itself, as the host acts with root's rights. */
    connection->want &= ~(unsigned)FUSE_CAP_HANDLE_KILLPRIV;
    return remote();
}

static int on_getattr(const char *path, struct stat *status, struct fuse_file_info *info)
{
    (void)info;
    return no_count(copy_reply(call(path, REQUEST(SHARE_STAT), NO_DATA), status, sizeof *status));
}

static int on_statfs(const char *path, struct statvfs *status)
{
    return no_count(copy_reply(call(path, REQUEST(SHARE_STATFS), NO_DATA), status, sizeof *status));
}

static int on_readdir(const char *path, void *listing, fuse_fill_dir_t add, off_t offset,
                      struct fuse_file_info *info, enum fuse_readdir_flags flags)
{
    (void)info, (void)flags;
    for (offset = 0;;) {
        int r = call(path, REQUEST(SHARE_LIST, .offset = offset), NO_DATA);
        struct slice entries = remote()->reply;
        if (r < 0 || entries.len == 0)
            return r;

        for (size_t at = 0; at < entries.len;) {
            const struct dirent64 *entry = (const struct dirent64 *)(entries.ptr + at);
            struct stat status = {.st_ino = entry->d_ino, .st_mode = DTTOIF(entry->d_type)};

            if (add(listing, entry->d_name, &status, 0, 0) != 0)
                return -ENOMEM;
            offset = entry->d_off;
            at += entry->d_reclen;
        }
    }
}

static int on_readlink(const char *path, char *target, size_t size)
{
    int r = call(path, REQUEST(SHARE_READLINK), NO_DATA);

    return r < 0 || slice_copy(remote()->reply, target, size) ? r : -ENAMETOOLONG;
}

static int make(const char *path, mode_t mode, struct slice target)
{
    const struct fuse_context *caller = fuse_get_context();

    return call(path, REQUEST(SHARE_MAKE, .mode = mode, .uid = caller->uid, .gid = caller->gid),
                target);
}

static int on_mknod(const char *path, mode_t mode, dev_t device)
{
    (void)device;
    return make(path, mode, NO_DATA);
}

static int on_mkdir(const char *path, mode_t mode)
{
    return make(path, S_IFDIR | mode, NO_DATA);
}

static int on_symlink(const char *target, const char *path)
{
    return make(path, S_IFLNK, slice_of(target));
}

static int on_link(const char *path, const char *new_path)
{
    return call(path, REQUEST(SHARE_LINK), slice_of(new_path));
}

static int on_rename(const char *path, const char *new_path, unsigned flags)
{
    if (flags & RENAME_WHITEOUT)
        return -EINVAL;
    return call(path, REQUEST(SHARE_RENAME, .flags = flags), slice_of(new_path));
}

static int on_unlink(const char *path)
{
    return call(path, REQUEST(SHARE_REMOVE), NO_DATA);
}

static int on_rmdir(const char *path)
{
    return call(path, REQUEST(SHARE_REMOVE, .flags = AT_REMOVEDIR), NO_DATA);
}

static int on_chmod(const char *path, mode_t mode, struct fuse_file_info *info)
{
    (void)info;
    return call(path, REQUEST(SHARE_CHMOD, .mode = mode), NO_DATA);
}

static int on_chown(const char *path, uid_t uid, gid_t gid, struct fuse_file_info *info)
{
    (void)info;
    return call(path, REQUEST(SHARE_CHOWN, .uid = uid, .gid = gid), NO_DATA);
}

static int on_utimens(const char *path, const struct timespec times[2], struct fuse_file_info *info)
{
    (void)info;
    return call(path, REQUEST(SHARE_TOUCH), (struct slice){(char *)times, 2 * sizeof *times});
}

static int on_getxattr(const char *path, const char *name, char *value, size_t size)
{
    /* The kernel asks for security.capability before every write. */
    if (!slice_starts_with(slice_of(name), "user."))
        return -ENODATA;
    return copy_reply(call(path, REQUEST(SHARE_GET_XATTR), slice_of(name)), value, size);
}

static int on_setxattr(const char *path, const char *name, const char *value, size_t size,
                       int flags)
{
    _auto_buffer_ struct buffer data = BUFFER(SHARE_DATA_MAX);

    buffer_append(&data, (struct slice){name, strlen(name) + 1});
    buffer_append(&data, (struct slice){value, size});
    return call(path, REQUEST(SHARE_SET_XATTR, .flags = (uint32_t)flags), buffer_slice(&data));
}

static int on_listxattr(const char *path, char *names, size_t size)
{
    return copy_reply(call(path, REQUEST(SHARE_LIST_XATTRS), NO_DATA), names, size);
}

static int on_removexattr(const char *path, const char *name)
{
    return call(path, REQUEST(SHARE_REMOVE_XATTR), slice_of(name));
}

static int on_open(const char *path, struct fuse_file_info *info)
{
    _auto_free_ struct share_file *file = xcalloc(1, sizeof *file);

    file->flags = (uint32_t)info->flags;
    int r = share_call(remote(), path, file, REQUEST(SHARE_OPEN), NO_DATA);
    if (r < 0)
        return r;

    /* The host chooses where an append goes, so the page cache would hold it in the wrong place. */
    info->direct_io = (info->flags & (O_ACCMODE | O_APPEND)) == (O_WRONLY | O_APPEND);
    LIST_INSERT_HEAD(&remote()->open_files, file, link);
    info->fh = (uintptr_t)take_ptr(&file);
    return 0;
}

static int on_create(const char *path, mode_t mode, struct fuse_file_info *info)
{
    int r = make(path, mode, NO_DATA);

    /* Another sandbox has made it since the kernel looked. ESTALE has the kernel look again. */
    if (r == -EEXIST && !(info->flags & O_EXCL))
        return -ESTALE;
    return r < 0 ? r : on_open(path, info);
}

static int on_release(const char *path, struct fuse_file_info *info)
{
    _auto_free_ struct share_file *file = file_of(info);

    LIST_REMOVE(file, link);
    return share_call(remote(), path, file, REQUEST(SHARE_CLOSE), NO_DATA);
}

static int on_read(const char *path, char *bytes, size_t size, off_t offset,
                   struct fuse_file_info *info)
{
    struct share_request request = {SHARE_READ, .offset = offset, .size = (int64_t)size};

    return copy_reply(call_open(path, info, request, NO_DATA), bytes, size);
}

static int on_write(const char *path, const char *bytes, size_t size, off_t offset,
                    struct fuse_file_info *info)
{
    return call_open(path, info, REQUEST(SHARE_WRITE, .offset = offset),
                     (struct slice){bytes, size});
}

/* For a call that came without an open file. */
static int call_briefly(const char *path, int flags, struct share_request request)
{
    struct share_file file = {.flags = (uint32_t)flags};

    int r = share_call(remote(), path, &file, request, NO_DATA);
    share_call(remote(), path, &file, REQUEST(SHARE_CLOSE), NO_DATA);
    return r;
}

static int on_truncate(const char *path, off_t size, struct fuse_file_info *info)
{
    struct share_request request = {SHARE_TRUNCATE, .size = size};

    return info ? call_open(path, info, request, NO_DATA) : call_briefly(path, O_WRONLY, request);
}

static int on_fallocate(const char *path, int flags, off_t offset, off_t size,
                        struct fuse_file_info *info)
{
    struct share_request request = {SHARE_ALLOCATE, .flags = (uint32_t)flags, .offset = offset,
                                    .size = size};

    return call_open(path, info, request, NO_DATA);
}

static int on_fsync(const char *path, int data_only, struct fuse_file_info *info)
{
    (void)data_only;
    return call_open(path, info, REQUEST(SHARE_SYNC), NO_DATA);
}

static int on_fsyncdir(const char *path, int data_only, struct fuse_file_info *info)
{
    (void)data_only, (void)info;
    return call_briefly(path, O_RDONLY, REQUEST(SHARE_SYNC));
}

const struct fuse_operations share_operations = {
    .init = on_init,
    .getattr = on_getattr,
    .statfs = on_statfs,
    .readdir = on_readdir,
    .readlink = on_readlink,
    .mknod = on_mknod,
    .mkdir = on_mkdir,
    .symlink = on_symlink,
    .link = on_link,
    .rename = on_rename,
    .unlink = on_unlink,
    .rmdir = on_rmdir,
    .chmod = on_chmod,
    .chown = on_chown,
    .utimens = on_utimens,
    .getxattr = on_getxattr,
    .setxattr = on_setxattr,
    .listxattr = on_listxattr,
    .removexattr = on_removexattr,
    .open = on_open,
    .create = on_create,
    .release = on_release,
    .read = on_read,
    .write = on_write,
    .truncate = on_truncate,
    .fallocate = on_fallocate,
    .fsync = on_fsync,
    .fsyncdir = on_fsyncdir,
};
