#include "unpacker/extract.h"

#include <archive.h>
#include <archive_entry.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/fd.h"
#include "unpacker/tree.h"

#define READ_SIZE (256 * KIB)
#define ENTRY_COST 4096 /* of disk, about */
#define SPACE_CHECK_BYTES (8 * MIB)

struct extraction {
    struct archive *tar;
    struct archive_entry *entry;
    struct tree tree;
    const struct extract_limits *limits;
    uint64_t bytes, entries;
    uint64_t unchecked; /* written since the free space was looked at */
};

static int fail_damaged(struct extraction *job, struct error *err)
{
    return fail(err, -EBADMSG, "it is not a whole tar archive, plain, gzip or zstd (%s)",
                archive_error_string(job->tar) ?: "damaged");
}

static int spend_disk(struct extraction *job, uint64_t bytes, struct error *err)
{
    struct statfs disk;

    job->unchecked += bytes;
    if (job->unchecked < SPACE_CHECK_BYTES)
        return 0;
    job->unchecked = 0;
    if (fstatfs(job->tree.root, &disk) < 0)
        return fail_errno(err, "measure the disk");
    if (disk.f_bavail * (uint64_t)disk.f_bsize < job->limits->reserve_bytes)
        return fail(err, -ENOSPC, "the host's disk is too full");
    return 0;
}

/* The size in a header is believed before its data is read, so a bomb is refused at once. */
static int admit_entry(struct extraction *job, struct error *err)
{
    uint64_t size = (uint64_t)MAX(archive_entry_size(job->entry), 0);

    if (++job->entries > LAYER_ENTRIES_MAX)
        return fail(err, -EFBIG, "a layer can have at most %d files", LAYER_ENTRIES_MAX);
    if (size > job->limits->bytes - job->bytes ||
        (uint64_t)archive_filter_bytes(job->tar, 0) > job->limits->bytes)
        return fail(err, -EFBIG, "a layer can unpack to at most %" PRIu64 " MB (--max-layer-mb)",
                    job->limits->bytes / MIB);
    job->bytes += size;
    return spend_disk(job, ENTRY_COST, err);
}

static uid_t owner_of(int64_t id)
{
    return id >= 0 && id <= UINT16_MAX ? (uid_t)id : LAYER_NOBODY;
}

/* `fd` is the file itself, or with a `name` the folder that holds a link or a FIFO. */
static int set_attributes(struct archive_entry *entry, int fd, const char *name, struct error *err)
{
    const struct timespec time = {archive_entry_mtime(entry), archive_entry_mtime_nsec(entry)};
    const struct timespec times[] = {time, time};
    const char *key;
    const void *value;
    size_t size;

    /* In this order, because a new owner clears setuid bits and capabilities. */
    if (fchownat(fd, name ?: "", owner_of(archive_entry_uid(entry)),
                 owner_of(archive_entry_gid(entry)), AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW) < 0)
        return fail_errno(err, "set the owner");
    if (name)
        return utimensat(fd, name, times, AT_SYMLINK_NOFOLLOW) < 0 ? fail_errno(err, "set the time")
                                                                   : 0;
    if (fchmod(fd, archive_entry_perm(entry) & ALLPERMS) < 0 || futimens(fd, times) < 0)
        return fail_errno(err, "set the mode and time");

    archive_entry_xattr_reset(entry);
    while (archive_entry_xattr_next(entry, &key, &value, &size) == ARCHIVE_OK)
        if (layer_keeps_xattr(key) && fsetxattr(fd, key, value, size, 0) < 0)
            return fail_errno(err, "set an extended attribute");
    return 0;
}

static int copy_data(struct extraction *job, int fd, struct error *err)
{
    const int64_t size = archive_entry_size(job->entry);
    la_int64_t offset, end = 0;
    const void *block;
    size_t length;
    int r;

    while ((r = archive_read_data_block(job->tar, &block, &length, &offset)) == ARCHIVE_OK) {
        if (offset < end || offset > size || (int64_t)length > size - offset)
            return fail(err, -EBADMSG, "its data does not fit its size");
        for (size_t done = 0; done < length;) {
            ssize_t count =
                pwrite(fd, (const char *)block + done, length - done, offset + (off_t)done);
            if (count < 0)
                return fail_errno(err, "write");
            done += (size_t)count;
        }
        end = offset + (int64_t)length;
        if (spend_disk(job, length, err) < 0)
            return err->code;
    }
    if (r != ARCHIVE_EOF)
        return fail_damaged(job, err);
    return end < size && ftruncate(fd, size) < 0 ? fail_errno(err, "write") : 0;
}

/* Returns a descriptor for a regular file, or else 0. A failure leaves errno. */
static int create(struct extraction *job, const char *name, int link_folder, const char *link_name)
{
    const int folder = job->tree.folder;

    if (link_name)
        return linkat(link_folder, link_name, folder, name, 0);
    switch (archive_entry_filetype(job->entry)) {
    case AE_IFLNK:
        return symlinkat(archive_entry_symlink(job->entry) ?: "", folder, name);
    case AE_IFIFO:
        return mknodat(folder, name, S_IFIFO | (archive_entry_perm(job->entry) & ACCESSPERMS), 0);
    default:
        return openat(folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    }
}

static int add_file(struct extraction *job, const char *name, struct error *err)
{
    const char *target = archive_entry_hardlink(job->entry);
    _auto_close_ int link_folder = -1;
    struct tree_path link = {0};

    if (target && (tree_path_parse(target, &link, err) < 0 ||
                   tree_open(&job->tree, link.folder, &link_folder, err) < 0))
        return fail_context(err, "the target of its hard link");

    int r = create(job, name, link_folder, link.name);
    if (r < 0 && errno == EEXIST && tree_unlink(&job->tree, name) == 0)
        r = create(job, name, link_folder, link.name);
    if (r < 0 && target && errno == ENOENT)
        return fail(err, -EBADMSG, "the target of its hard link is not in the layer");
    if (r < 0)
        return fail_errno(err, "create");
    if (target)
        return 0;

    mode_t type = archive_entry_filetype(job->entry);
    if (type == AE_IFLNK || type == AE_IFIFO)
        return set_attributes(job->entry, job->tree.folder, name, err);
    _auto_close_ int fd = r;
    return copy_data(job, fd, err) ?: set_attributes(job->entry, fd, NULL, err);
}

static int add_entry(struct extraction *job, const char *text, struct error *err)
{
    mode_t type = archive_entry_filetype(job->entry);
    struct tree_path path;

    if (tree_path_parse(text, &path, err) < 0)
        return err->code;
    /* A sandbox brings its own root folder and devices. */
    if (!path.name[0] || type == AE_IFCHR || type == AE_IFBLK || type == AE_IFSOCK)
        return 0;
    if (tree_enter(&job->tree, path.folder, err) < 0)
        return err->code;

    if (strcmp(path.name, WHITEOUT_OPAQUE) == 0)
        return tree_mark_opaque(&job->tree, ".", err);
    if (slice_starts_with(slice_of(path.name), WHITEOUT_PREFIX))
        return tree_white_out(&job->tree, path.name + strlen(WHITEOUT_PREFIX), err);
    if (type != AE_IFDIR)
        return add_file(job, path.name, err);

    _auto_close_ int fd = -1;
    return tree_make_folder(&job->tree, path.name, &fd, err)
               ?: set_attributes(job->entry, fd, NULL, err);
}

static int add_entries(struct extraction *job, struct error *err)
{
    /* A warning is about the encoding of a name, whose bytes are kept as they are. */
    for (int r; (r = archive_read_next_header(job->tar, &job->entry)) != ARCHIVE_EOF;) {
        if (r != ARCHIVE_OK && r != ARCHIVE_WARN)
            return fail_damaged(job, err);
        const char *path = archive_entry_pathname(job->entry) ?: "";
        if (admit_entry(job, err) < 0)
            return err->code;
        if (add_entry(job, path, err) < 0)
            return fail_context(err, "'%.200s'", path);
    }
    return 0;
}

int layer_extract(int tar_fd, int tree_fd, const struct extract_limits *limits,
                  struct extracted *result, struct error *err)
{
    struct extraction job = {
        .tar = archive_read_new(),
        .tree = {.root = tree_fd, .folder = -1, .opaque = &result->opaque},
        .limits = limits,
        .unchecked = SPACE_CHECK_BYTES,
    };

    archive_read_support_filter_gzip(job.tar);
    archive_read_support_filter_zstd(job.tar);
    archive_read_support_format_tar(job.tar);
    archive_read_support_format_empty(job.tar);
    int r = archive_read_open_fd(job.tar, tar_fd, READ_SIZE) == ARCHIVE_OK
                ? add_entries(&job, err)
                : fail_damaged(&job, err);
    tree_leave(&job.tree);
    archive_read_free(job.tar);
    result->bytes = job.bytes + job.entries * ENTRY_COST;
    return r;
}
