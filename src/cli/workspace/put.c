#include "cli/workspace/volume.h"

#include <errno.h>
#include <fts.h>
#include <string.h>

#include "cli/job/credentials.h"

static void close_file(FILE **file)
{
    if (*file)
        (void)fclose(*file);
}

static void close_walk(FTS **walk)
{
    if (*walk)
        fts_close(*walk);
}

static int put_stream(struct volume *volume, FILE *contents, const char *target, const char *query,
                      struct error *err)
{
    _auto_json_ json_t *entry = NULL;

    if (volume_perform(volume, (struct volume_call){"PUT", "file", target, query, contents}, &entry,
                       err) < 0)
        return err->code;
    volume->totals.files++;
    volume->totals.bytes += json_integer_value(json_field(entry, "size"));
    return 0;
}

static int put_file(struct volume *volume, const FTSENT *file, const char *target,
                    struct error *err)
{
    _auto_free_ char *query = xasprintf("&mode=%u", file->fts_statp->st_mode & ACCESSPERMS);
    _cleanup_(close_file) FILE *contents = fopen(file->fts_path, "rbe");

    return contents ? put_stream(volume, contents, target, query, err)
                    : fail_errno(err, "open %s", file->fts_path);
}

static int put_entry(struct volume *volume, FTS *walk, FTSENT *entry, const char *target,
                     struct error *err)
{
    bool is_folder = entry->fts_info == FTS_D;

    if (entry->fts_info == FTS_DP)
        return 0;
    if (entry->fts_info == FTS_NS || entry->fts_info == FTS_DNR || entry->fts_info == FTS_ERR)
        return fail_code(err, -entry->fts_errno, "read %s", entry->fts_path);

    if (!is_folder && entry->fts_info != FTS_F) {
        if (entry->fts_level == FTS_ROOTLEVEL)
            return fail(err, -EINVAL, "%s is neither a file nor a folder", entry->fts_path);
        volume_skip(volume, entry->fts_path, "it is neither a file nor a folder");
        return 0;
    }
    if (entry->fts_level > FTS_ROOTLEVEL &&
        looks_like_credentials(entry->fts_path, entry->fts_statp)) {
        volume_skip(volume, entry->fts_path, "it may hold credentials; name it to send it");
        fts_set(walk, entry, FTS_SKIP);
        return 0;
    }
    return is_folder
               ? volume_perform(volume, (struct volume_call){"POST", "dir", target, "&force=true"},
                                NULL, err)
               : put_file(volume, entry, target, err);
}

static int put_tree(struct volume *volume, const char *source, const char *target,
                    struct error *err)
{
    char *const roots[] = {(char *)source, NULL};
    _cleanup_(close_walk) FTS *walk =
        fts_open(roots, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, NULL);
    size_t root_length = strlen(source) - slice_ends_with(slice_of(source), "/");

    for (FTSENT *entry; walk && (errno = 0, entry = fts_read(walk));) {
        const char *below = entry->fts_level > FTS_ROOTLEVEL ? entry->fts_path + root_length : "";
        _auto_free_ char *path = xasprintf("%s%s", target, below);

        if (put_entry(volume, walk, entry, path, err) < 0)
            return err->code;
    }
    return errno ? fail_errno(err, "read %s", source) : 0;
}

static int is_folder(struct volume *volume, const char *path, struct error *err)
{
    _auto_json_ json_t *entry = NULL;

    if (slice_ends_with(slice_of(path), "/"))
        return true;
    int r = volume_perform(volume, (struct volume_call){"GET", "path", path}, &entry, err);
    if (r < 0)
        return r == -ENOENT ? false : r;
    return slice_is(json_slice(json_field(entry, "type")), "directory");
}

int volume_put(struct volume *volume, const char *source, const char *target, struct error *err)
{
    if (strcmp(source, "-") == 0)
        return put_stream(volume, stdin, target, NULL, err);

    int inside = is_folder(volume, target, err);
    if (inside < 0)
        return inside;
    _auto_free_ char *name = tree_name_of(source);
    _auto_free_ char *path = inside ? xasprintf("%s/%s", target, name) : xstrdup(target);
    return put_tree(volume, source, path, err);
}
