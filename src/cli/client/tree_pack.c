#include <archive.h>
#include <archive_entry.h>
#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/fd.h"
#include "cli/client/tree.h"

static int fail_archive(struct archive *archive, struct error *err)
{
    return fail(err, archive_errno(archive) == EPIPE ? -EPIPE : -EIO, "pack the folder: %s",
                archive_error_string(archive));
}

static int pack_contents(struct archive *archive, const FTSENT *found, struct error *err)
{
    char chunk[64 * KIB];

    int follow = found->fts_level == FTS_ROOTLEVEL ? 0 : O_NOFOLLOW;
    _auto_close_ int fd = open(found->fts_accpath, O_RDONLY | O_CLOEXEC | follow);
    if (fd < 0)
        return fail_errno(err, "open %s", found->fts_path);

    for (off_t left = found->fts_statp->st_size; left > 0;) {
        ssize_t count = read(fd, chunk, MIN(sizeof chunk, (size_t)left));
        if (count < 0)
            return fail_errno(err, "read %s", found->fts_path);
        if (count == 0)
            return fail(err, -EIO, "%s shrank while it was read", found->fts_path);
        if (archive_write_data(archive, chunk, (size_t)count) < 0)
            return fail_archive(archive, err);
        left -= count;
    }
    return 0;
}

static int pack_entry(struct archive *archive, const FTSENT *found, const char *name,
                      struct tree_totals *totals, struct error *err)
{
    const struct stat *st = found->fts_statp;
    char target[PATH_MAX] = "";

    if (S_ISLNK(st->st_mode) && readlink(found->fts_accpath, target, sizeof target - 1) < 0)
        return fail_errno(err, "read the link %s", found->fts_path);

    struct archive_entry *entry = archive_entry_new();
    archive_entry_copy_pathname(entry, name);
    archive_entry_copy_symlink(entry, *target ? target : NULL);
    archive_entry_set_mode(entry, st->st_mode & (S_IFMT | 0777));
    archive_entry_set_mtime(entry, st->st_mtime, 0);
    archive_entry_set_size(entry, S_ISREG(st->st_mode) ? st->st_size : 0);
    int written = archive_write_header(archive, entry);
    archive_entry_free(entry);
    if (written < ARCHIVE_WARN)
        return fail_archive(archive, err);
    if (!S_ISREG(st->st_mode))
        return 0;

    totals->files++;
    totals->bytes += st->st_size;
    return pack_contents(archive, found, err);
}

struct packer {
    struct archive *archive;
    const struct tree_filter *filter; /* optional */
    struct tree_totals *totals;
};

static int pack_found(const struct packer *packer, FTS *walk, FTSENT *found, const char *name,
                      struct error *err)
{
    const struct tree_filter *filter = packer->filter;

    if (found->fts_info == FTS_DNR || found->fts_info == FTS_ERR || found->fts_info == FTS_NS)
        return fail_code(err, -found->fts_errno, "read %s", found->fts_path);
    if (!*name || found->fts_info == FTS_DP)
        return 0;

    if (found->fts_info == FTS_DEFAULT || found->fts_info == FTS_DC)
        fprintf(stderr, "areia: skipped %s: it is a special file\n", found->fts_path);
    else if (!filter || found->fts_level == FTS_ROOTLEVEL ||
             filter->admits(filter->context, found->fts_path, found->fts_statp))
        return pack_entry(packer->archive, found, name, packer->totals, err);
    fts_set(walk, found, FTS_SKIP);
    packer->totals->skipped++;
    return 0;
}

static int pack_walk(const struct packer *packer, const char *root, const char *root_name,
                     struct error *err)
{
    char *const roots[] = {(char *)root, NULL};
    int r = 0;

    FTS *walk = fts_open(roots, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, NULL);
    if (!walk)
        return fail_errno(err, "read %s", root);

    for (FTSENT *found; r == 0 && (found = fts_read(walk));) {
        const char *below = found->fts_level == FTS_ROOTLEVEL ? "" : found->fts_path + strlen(root);
        _auto_free_ char *name = xasprintf("%s%s%s", root_name, *root_name && *below ? "/" : "",
                                           below + strspn(below, "/"));
        r = pack_found(packer, walk, found, name, err);
    }
    fts_close(walk);
    return r;
}

char *tree_name_of(const char *path)
{
    _auto_free_ char *copy = xstrdup(path);
    const char *name = basename(copy);

    return xstrdup(strcmp(name, ".") == 0 || strcmp(name, "..") == 0 || *name == '/' ? "" : name);
}

int tree_pack_named(const char *const *paths, const struct tree_filter *filter, int archive_fd,
                    struct tree_totals *totals, struct error *err)
{
    struct archive *archive = archive_write_new();
    const struct packer packer = {archive, filter, totals};

    /* GNU's format takes names as bytes, whatever the locale. */
    archive_write_set_format_gnutar(archive);
    archive_write_set_bytes_per_block(archive, 256 * KIB);
    archive_write_set_bytes_in_last_block(archive, 1);
    int r =
        archive_write_open_fd(archive, archive_fd) == ARCHIVE_OK ? 0 : fail_archive(archive, err);
    for (; r == 0 && *paths; paths++) {
        _auto_free_ char *name = tree_name_of(*paths);
        r = pack_walk(&packer, *paths, name, err);
    }
    if (r == 0 && archive_write_close(archive) != ARCHIVE_OK)
        r = fail_archive(archive, err);
    if (r < 0)
        archive_write_fail(archive);
    archive_write_free(archive);
    return r;
}

int tree_pack(const char *folder, int archive_fd, struct tree_totals *totals, struct error *err)
{
    _auto_free_ char *contents = xasprintf("%s/.", folder);

    return tree_pack_named((const char *[]){contents, NULL}, NULL, archive_fd, totals, err);
}
