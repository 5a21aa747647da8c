#include <archive.h>
#include <archive_entry.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "cli/client/output.h"
#include "cli/client/tree.h"

struct unpacker {
    struct archive *archive;
    int root_fd;
    int64_t bytes_max, entry_count;
    struct tree_totals *totals;
};

/* Where an entry goes: a name in a folder that was reached without following any link. */
struct place {
    int folder_fd;
    int depth;
    char name[NAME_MAX + 1]; /* empty for the root itself */
};

static int descend(struct unpacker *unpacker, struct place *place, struct error *err)
{
    if (mkdirat(place->folder_fd, place->name, 0777) == 0)
        unpacker->entry_count++;
    else if (errno != EEXIST)
        return fail_errno(err, "create its folder");

    int fd = openat(place->folder_fd, place->name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return fail_errno(err, "enter its folder");
    close(place->folder_fd);
    place->folder_fd = fd;
    place->depth++;
    return 0;
}

static int find_place(struct unpacker *unpacker, struct slice path, struct place *place,
                      struct error *err)
{
    struct slice part;

    if (path.len >= PATH_MAX || slice_starts_with(path, "/"))
        return fail(err, -EPERM, "the path is absolute or too long");
    while (slice_take_field(&path, '/', &part)) {
        if (part.len == 0 || slice_is(part, "."))
            continue;
        if (slice_is(part, ".."))
            return fail(err, -EPERM, "the path holds '..'");
        if (*place->name && descend(unpacker, place, err) < 0)
            return err->code;
        if (!slice_copy(part, place->name, sizeof place->name))
            return fail(err, -ENAMETOOLONG, "the name is too long");
    }
    return 0;
}

/* ".." may only lead: after a name, which may be a link itself, it could be anywhere. */
static bool link_stays_inside(struct slice target, int depth)
{
    struct slice part;

    if (target.len == 0 || slice_starts_with(target, "/"))
        return false;
    while (slice_take_field(&target, '/', &part)) {
        if (slice_is(part, "..") && depth-- == 0)
            return false;
        if (part.len > 0 && !slice_is(part, ".") && !slice_is(part, ".."))
            depth = 0;
    }
    return true;
}

static int fail_archive(struct archive *archive, struct error *err)
{
    _auto_free_ char *cause = output_printable(slice_of(archive_error_string(archive)));

    return fail(err, -EBADMSG, "the sandbox sent a broken archive: %s", cause);
}

static int unpack_contents(struct unpacker *unpacker, int fd, struct error *err)
{
    char chunk[64 * KIB];
    la_ssize_t count;

    /* Counted as they are written: a header can lie, and holes cost the sender nothing. */
    while ((count = archive_read_data(unpacker->archive, chunk, sizeof chunk)) > 0) {
        unpacker->totals->bytes += count;
        if (unpacker->totals->bytes > unpacker->bytes_max)
            return fail(err, -EFBIG, "there is more to copy than --max-size-mb allows");
        int r = fd_write_all(fd, (struct slice){chunk, (size_t)count}, NO_DEADLINE);
        if (r < 0)
            return fail_code(err, r, "write");
    }
    return count < 0 ? fail_archive(unpacker->archive, err) : 0;
}

static int unpack_file(struct unpacker *unpacker, struct archive_entry *entry,
                       const struct place *place, struct error *err)
{
    const struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, {archive_entry_mtime(entry)}};

    /* Always a new inode: the old one may be a link to somewhere else. */
    unlinkat(place->folder_fd, place->name, 0);
    _auto_close_ int fd =
        openat(place->folder_fd, place->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
               (archive_entry_perm(entry) & 0777) | 0400);
    if (fd < 0)
        return fail_errno(err, "create");

    int r = unpack_contents(unpacker, fd, err);
    if (r < 0) {
        unlinkat(place->folder_fd, place->name, 0);
        return r;
    }
    futimens(fd, times);
    unpacker->totals->files++;
    return 0;
}

static int skip(struct unpacker *unpacker, const char *shown, const char *reason)
{
    fprintf(stderr, "areia: skipped %s: %s\n", shown, reason);
    unpacker->totals->skipped++;
    return 0;
}

static int unpack_at(struct unpacker *unpacker, struct archive_entry *entry, struct place *place,
                     const char *shown, struct error *err)
{
    const char *target = archive_entry_symlink(entry);
    mode_t type = archive_entry_hardlink(entry) ? 0 : archive_entry_filetype(entry);

    if (type == AE_IFDIR)
        return *place->name ? descend(unpacker, place, err) : 0;
    if (type == AE_IFREG)
        return unpack_file(unpacker, entry, place, err);
    if (type != AE_IFLNK)
        return skip(unpacker, shown, "it is a special file");
    if (!link_stays_inside(slice_of(target), place->depth))
        return skip(unpacker, shown, "it is a link that may lead out of the folder");

    unlinkat(place->folder_fd, place->name, 0);
    return symlinkat(target, place->folder_fd, place->name) < 0 ? fail_errno(err, "create") : 0;
}

static int unpack_entry(struct unpacker *unpacker, struct archive_entry *entry, struct error *err)
{
    struct slice path = slice_of(archive_entry_pathname(entry));
    _auto_free_ char *shown = output_printable(path);
    struct place place = {fcntl(unpacker->root_fd, F_DUPFD_CLOEXEC, 0)};

    int r = find_place(unpacker, path, &place, err);
    if (r == 0)
        r = unpack_at(unpacker, entry, &place, shown, err);
    close_fd(&place.folder_fd);
    return r < 0 ? fail_context(err, "%.200s", shown) : 0;
}

static int unpack_all(struct unpacker *unpacker, struct error *err)
{
    struct archive_entry *entry;
    int state;

    while ((state = archive_read_next_header(unpacker->archive, &entry)) != ARCHIVE_EOF) {
        if (state != ARCHIVE_OK && state != ARCHIVE_WARN)
            return fail_archive(unpacker->archive, err);
        if (archive_entry_filetype(entry) != AE_IFDIR)
            unpacker->entry_count++;
        if (unpacker->entry_count > TREE_ENTRIES_MAX)
            return fail(err, -EFBIG, "the folder has more than %d entries", TREE_ENTRIES_MAX);
        if (unpack_entry(unpacker, entry, err) < 0)
            return err->code;
    }
    return 0;
}

int tree_unpack(int archive_fd, int folder_fd, int64_t bytes_max, struct tree_totals *totals,
                struct error *err)
{
    struct unpacker unpacker = {archive_read_new(), folder_fd, bytes_max, .totals = totals};

    archive_read_support_format_tar(unpacker.archive);
    int r = archive_read_open_fd(unpacker.archive, archive_fd, 256 * KIB) == ARCHIVE_OK
                ? unpack_all(&unpacker, err)
                : fail_archive(unpacker.archive, err);
    archive_read_free(unpacker.archive);
    return r;
}
