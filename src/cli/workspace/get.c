/* Every local name is one checked component, opened below a folder that we hold. */
#include "cli/workspace/volume.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/random.h"
#include "cli/client/output.h"

#define DEPTH_MAX 128

struct download {
    struct volume *volume;
    int64_t entries;
    int depth;
    int file_fd;
};

/* Where one entry comes from, and where it goes. */
struct place {
    const char *path;
    int folder_fd;
    const char *name;
};

static int fail_writing(struct error *err, int code, const struct place *place)
{
    _auto_free_ char *shown = output_printable(slice_of(place->path));

    return fail_code(err, code, "write the copy of %s", shown);
}

static int check_room(const struct volume *volume, int64_t bytes, struct error *err)
{
    if (bytes <= volume->bytes_max - volume->totals.bytes)
        return 0;
    return fail(err, -EFBIG, "there is more than %lld MB to copy; raise --max-mb",
                (long long)(volume->bytes_max / (int64_t)MIB));
}

static int receive(void *context, struct slice piece, struct error *err)
{
    struct download *download = context;

    if (check_room(download->volume, (int64_t)piece.len, err) < 0)
        return err->code;
    download->volume->totals.bytes += (int64_t)piece.len;
    int r = fd_write_all(download->file_fd, piece, NO_DEADLINE);
    return r < 0 ? fail_code(err, r, "write the copy") : 0;
}

static int get_contents(struct download *download, const char *path, int fd, struct error *err)
{
    const struct volume_call call = {"GET", "file", path, .receive = receive, .context = download};

    download->file_fd = fd;
    return volume_perform(download->volume, call, NULL, err);
}

static int get_file(struct download *download, const json_t *entry, const struct place *place,
                    struct error *err)
{
    bool executable = json_integer_value(json_field(entry, "mode")) & S_IXUSR;
    bool private = !(json_integer_value(json_field(entry, "mode")) & (S_IRGRP | S_IROTH));
    mode_t mode = (executable ? 0777 : 0666) & (private ? 0700 : 0777);
    char suffix[17];

    if (check_room(download->volume, json_integer_value(json_field(entry, "size")), err) < 0)
        return err->code;
    random_text(suffix, sizeof suffix, RANDOM_HEX);
    _auto_free_ char *draft = xasprintf(".areia-download-%s", suffix);
    _auto_close_ int fd =
        openat(place->folder_fd, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (fd < 0)
        return fail_writing(err, -errno, place);

    int r = get_contents(download, place->path, fd, err);
    if (r >= 0 && renameat(place->folder_fd, draft, place->folder_fd, place->name) < 0)
        r = fail_writing(err, -errno, place);
    if (r < 0)
        unlinkat(place->folder_fd, draft, 0);
    download->volume->totals.files += r >= 0;
    return r;
}

static bool is_plain_name(const char *name)
{
    return *name && !strchr(name, '/') && strcmp(name, ".") != 0 && strcmp(name, "..") != 0;
}

static int get_entry(struct download *download, const json_t *entry, const struct place *place,
                     struct error *err);

// NOLINTNEXTLINE(misc-no-recursion): DEPTH_MAX bounds it
static int get_child(struct download *download, const json_t *entry, const char *parent,
                     int folder_fd, struct error *err)
{
    char name[3 * NAME_MAX + 1]; /* a byte that is not UTF-8 comes as three */

    if (!slice_copy(json_slice(json_field(entry, "name")), name, sizeof name) ||
        !is_plain_name(name))
        return fail(err, -EBADMSG, "the server listed a name that no file can have");
    if (++download->entries > TREE_ENTRIES_MAX)
        return fail(err, -EFBIG, "there are more than %d files to copy", TREE_ENTRIES_MAX);

    _auto_free_ char *path = xasprintf("%s/%s", strcmp(parent, "/") == 0 ? "" : parent, name);
    int r = get_entry(download, entry, &(struct place){path, folder_fd, name}, err);
    if (r == -ENOENT)
        volume_skip(download->volume, path, "it has gone, or its name is not UTF-8");
    return r == -ENOENT ? 0 : r;
}

// NOLINTNEXTLINE(misc-no-recursion)
static int get_folder(struct download *download, const struct place *place, struct error *err)
{
    _auto_json_ json_t *listing = NULL;

    if (download->depth == DEPTH_MAX)
        return fail(err, -ELOOP, "folders are nested more than %d deep", DEPTH_MAX);
    if (volume_perform(download->volume, (struct volume_call){"GET", "dir", place->path}, &listing,
                       err) < 0)
        return err->code;
    if (mkdirat(place->folder_fd, place->name, 0777) < 0 && errno != EEXIST)
        return fail_writing(err, -errno, place);
    _auto_close_ int fd =
        openat(place->folder_fd, place->name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return fail_writing(err, -errno, place);

    int r = 0;
    download->depth++;
    for (size_t i = 0; r >= 0 && i < json_array_size(listing); i++)
        r = get_child(download, json_array_get(listing, i), place->path, fd, err);
    download->depth--;
    return r;
}

// NOLINTNEXTLINE(misc-no-recursion)
static int get_entry(struct download *download, const json_t *entry, const struct place *place,
                     struct error *err)
{
    struct slice type = json_slice(json_field(entry, "type"));

    if (slice_is(type, "file"))
        return get_file(download, entry, place, err);
    if (slice_is(type, "directory"))
        return get_folder(download, place, err);
    if (download->depth == 0)
        return fail(err, -EINVAL, "%s is neither a file nor a folder", place->path);
    volume_skip(download->volume, place->path, "it is neither a file nor a folder");
    return 0;
}

int volume_get(struct volume *volume, const char *source, const char *target, struct error *err)
{
    struct download download = {volume};
    _auto_json_ json_t *entry = NULL;
    struct stat local;

    if (strcmp(target, "-") == 0)
        return get_contents(&download, source, STDOUT_FILENO, err);
    if (volume_perform(volume, (struct volume_call){"GET", "path", source}, &entry, err) < 0)
        return err->code;
    if (slice_ends_with(slice_of(target), "/") && directory_make(target, 0755, err) < 0)
        return err->code;

    bool exists = stat(target, &local) == 0, inside = exists && S_ISDIR(local.st_mode);
    if (exists && !inside && !S_ISREG(local.st_mode))
        return fail(err, -EINVAL, "%s is neither a file nor a folder; - is the output", target);

    _auto_free_ char *name = tree_name_of(inside ? source : target);
    _auto_free_ char *copy = xstrdup(target);
    const char *folder = inside ? target : dirname(copy);
    _auto_close_ int folder_fd = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (folder_fd < 0)
        return fail_errno(err, "open %s", folder);
    return get_entry(&download, entry, &(struct place){source, folder_fd, *name ? name : "."}, err);
}
