#include "supervisor/layers/export.h"

#include <archive.h>
#include <archive_entry.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/beneath.h"
#include "base/fd.h"
#include "base/file.h"
#include "contract/unpacker.h"
#include "supervisor/layers/store.h"

#define BLOCK_SIZE (256 * KIB)

struct export
{
    const struct export_source *source;
    struct archive *tar;
    struct archive_entry *entry;
    struct archive_entry_linkresolver *links;
    struct buffer path;
    char block[BLOCK_SIZE];
};

static int fail_writing(struct export *job, struct error *err)
{
    return fail(err, -EIO, "archive '%.200s': %s", buffer_text(&job->path),
                archive_error_string(job->tar) ?: "failed");
}

static int write_header(struct export *job, struct error *err)
{
    return archive_write_header(job->tar, job->entry) < ARCHIVE_WARN ? fail_writing(job, err) : 0;
}

static int write_whiteout(struct export *job, const char *prefix, const char *name,
                          struct error *err)
{
    _auto_free_ char *path = xasprintf("%s/%s%s", buffer_text(&job->path), prefix, name);

    archive_entry_clear(job->entry);
    archive_entry_copy_pathname(job->entry, path);
    archive_entry_set_mode(job->entry, S_IFREG);
    archive_entry_set_size(job->entry, 0);
    return write_header(job, err);
}

static void add_xattrs(struct export *job, int fd)
{
    char *names = job->block, *value = job->block + XATTR_LIST_MAX;
    ssize_t length = flistxattr(fd, names, XATTR_LIST_MAX);

    for (const char *name = names; name < names + length; name += strlen(name) + 1) {
        ssize_t size = layer_keeps_xattr(name) ? fgetxattr(fd, name, value, XATTR_SIZE_MAX) : -1;

        /* This revision names the sandbox's root, and the one before it any root. */
        if (size == XATTR_CAPS_SZ_3 && strcmp(name, "security.capability") == 0) {
            value[3] = VFS_CAP_REVISION_2 >> VFS_CAP_REVISION_SHIFT;
            size = XATTR_CAPS_SZ_2;
        }
        if (size >= 0)
            archive_entry_xattr_add_entry(job->entry, name, value, (size_t)size);
    }
}

static void describe(struct export *job, const struct stat *file)
{
    archive_entry_clear(job->entry);
    archive_entry_copy_stat(job->entry, file);
    archive_entry_copy_pathname(job->entry, buffer_text(&job->path));
    archive_entry_set_uid(job->entry, file->st_uid - job->source->root_uid);
    archive_entry_set_gid(job->entry, file->st_gid - job->source->root_uid);
    archive_entry_unset_atime(job->entry);
    archive_entry_unset_ctime(job->entry);
}

/* libarchive cuts or pads a file whose size has changed since its header. */
static int write_regular(struct export *job, int handle, struct error *err)
{
    _auto_free_ char *self = xasprintf("/proc/self/fd/%d", handle);
    _auto_close_ int fd = open(self, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    struct archive_entry *spare;

    if (fd < 0)
        return fail_errno(err, "open '%.200s'", buffer_text(&job->path));
    add_xattrs(job, fd);
    archive_entry_linkify(job->links, &job->entry, &spare);
    if (write_header(job, err) < 0)
        return err->code;

    ssize_t count = 1;
    for (int64_t left = archive_entry_size(job->entry); left > 0 && count > 0; left -= count) {
        if ((count = read(fd, job->block, BLOCK_SIZE)) < 0)
            return fail_errno(err, "read '%.200s'", buffer_text(&job->path));
        if (archive_write_data(job->tar, job->block, (size_t)count) < 0)
            return fail_writing(job, err);
    }
    return 0;
}

static int write_children(struct export *job, int fd, struct error *err);

// NOLINTNEXTLINE(misc-no-recursion): the length of a path bounds it
static int write_folder(struct export *job, int handle, struct error *err)
{
    _auto_close_ int fd = open_folder_beneath(handle, ".", 0);
    if (fd < 0)
        return fail_errno(err, "open '%.200s'", buffer_text(&job->path));

    bool renamed = fgetxattr(fd, "trusted.overlay.redirect", NULL, 0) > 0;
    bool opaque = renamed || fgetxattr(fd, OPAQUE_XATTR, NULL, 0) > 0;
    add_xattrs(job, fd);
    if (write_header(job, err) < 0 || (opaque && write_whiteout(job, WHITEOUT_OPAQUE, "", err) < 0))
        return err->code;
    if (renamed) {
        close_fd(&fd);
        fd = open_folder_beneath(job->source->merged_fd, job->path.data, RESOLVE_NO_SYMLINKS);
    }
    return write_children(job, take_fd(&fd), err);
}

// NOLINTNEXTLINE(misc-no-recursion)
static int write_file(struct export *job, int handle, const struct stat *file, struct error *err)
{
    describe(job, file);
    switch (file->st_mode & S_IFMT) {
    case S_IFDIR:
        return write_folder(job, handle, err);
    case S_IFREG:
        return write_regular(job, handle, err);
    case S_IFLNK:
        if (!link_read(handle, "", job->block, PATH_MAX))
            return fail_errno(err, "read '%.200s'", buffer_text(&job->path));
        archive_entry_copy_symlink(job->entry, job->block);
        return write_header(job, err);
    case S_IFIFO:
        return write_header(job, err);
    default:
        return 0;
    }
}

// NOLINTNEXTLINE(misc-no-recursion)
static int write_child(struct export *job, int folder, const char *name, struct error *err)
{
    _auto_close_ int handle = openat(folder, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    size_t length = job->path.len;
    struct stat file;

    if (handle < 0 || fstat(handle, &file) < 0)
        return errno == ENOENT ? 0 : fail_errno(err, "open '%.200s'", buffer_text(&job->path));
    if (S_ISCHR(file.st_mode)) /* the overlay's mark for a deletion */
        return write_whiteout(job, WHITEOUT_PREFIX, name, err);
    if (!buffer_printf(&job->path, "/%s", name))
        return fail(err, -EFBIG, "a path in '%.200s' is too long", buffer_text(&job->path));
    if (slice_starts_with(slice_of(name), WHITEOUT_PREFIX))
        return fail(err, -EINVAL, "'%.200s': in a layer, a name cannot start with " WHITEOUT_PREFIX,
                    buffer_text(&job->path) + 1);

    int r = write_file(job, handle, &file, err);
    job->path.data[job->path.len = length] = '\0';
    return r;
}

/* Takes `fd`. */
// NOLINTNEXTLINE(misc-no-recursion)
static int write_children(struct export *job, int fd, struct error *err)
{
    _auto_closedir_ DIR *folder = fd < 0 ? NULL : fdopendir(fd);

    if (!folder)
        return fail_errno(err, "list '%.200s'", buffer_text(&job->path));
    for (const char *name; (name = directory_next(folder));)
        if (write_child(job, fd, name, err) < 0)
            return err->code;
    return errno ? fail_errno(err, "list '%.200s'", buffer_text(&job->path)) : 0;
}

int layer_export(const struct export_source *source, int tar_fd, struct error *err)
{
    _auto_free_ struct export *job = xcalloc(1, sizeof *job);

    job->source = source;
    job->tar = archive_write_new();
    job->entry = archive_entry_new();
    job->links = archive_entry_linkresolver_new();
    job->path = BUFFER(PATH_MAX - 1);
    buffer_append(&job->path, SLICE("."));
    archive_entry_linkresolver_set_strategy(job->links, ARCHIVE_FORMAT_TAR);
    archive_write_set_format_pax(job->tar);
    archive_write_set_options(job->tar, "hdrcharset=BINARY");
    archive_write_set_bytes_per_block(job->tar, BLOCK_SIZE);
    archive_write_set_bytes_in_last_block(job->tar, 1);

    int r = archive_write_open_fd(job->tar, tar_fd) != ARCHIVE_OK ? fail_writing(job, err)
            : source->only
                ? write_child(job, source->upper_fd, source->only, err)
                : write_children(job, open_folder_beneath(source->upper_fd, ".", 0), err);
    if (r == 0 && archive_write_close(job->tar) != ARCHIVE_OK)
        r = fail_writing(job, err);

    archive_write_free(job->tar);
    archive_entry_free(job->entry);
    archive_entry_linkresolver_free(job->links);
    buffer_free(&job->path);
    return r;
}
