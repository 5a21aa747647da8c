#include "daemon/files/entry.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "base/json.h"
#include "daemon/files/metadata.h"
#include "daemon/path.h"

/* Clients refuse a time outside the years 1 to 9999. */
#define UNIX_TIME_MIN (-30610224000LL)
#define UNIX_TIME_MAX 253402300799LL

/* In the notation of Go's os.FileMode. */
static json_t *describe_permissions(mode_t mode)
{
    _auto_buffer_ struct buffer text = BUFFER(32);

    buffer_printf(&text, "%s%s%s%s%s%s%s%s%s", S_ISDIR(mode) ? "d" : "", S_ISLNK(mode) ? "L" : "",
                  S_ISBLK(mode) || S_ISCHR(mode) ? "D" : "", S_ISFIFO(mode) ? "p" : "",
                  S_ISSOCK(mode) ? "S" : "", mode & S_ISUID ? "u" : "", mode & S_ISGID ? "g" : "",
                  S_ISCHR(mode) ? "c" : "", mode & S_ISVTX ? "t" : "");
    if (text.len == 0)
        buffer_append_byte(&text, '-');
    for (unsigned bit = 0; bit < 9; bit++)
        buffer_append_byte(&text, (char)(mode & (0400U >> bit) ? "rwx"[bit % 3] : '-'));
    return json_string(buffer_text(&text));
}

static void set_text(json_t *entry, const char *key, const char *text)
{
    json_object_set_new(entry, key, json_from_bytes(slice_of(text)));
}

static void add_owners(struct describer *describer, const struct stat *st, json_t *entry)
{
    if (!*describer->user || describer->uid != st->st_uid)
        account_user_name(describer->uid = st->st_uid, describer->user);
    if (!*describer->group || describer->gid != st->st_gid)
        account_group_name(describer->gid = st->st_gid, describer->group);
    set_text(entry, "owner", describer->user);
    set_text(entry, "group", describer->group);
}

static void add_details(const char *path, const struct stat *st, mode_t target_mode, json_t *entry)
{
    int64_t seconds = MAX(UNIX_TIME_MIN, MIN(st->st_mtim.tv_sec, UNIX_TIME_MAX));
    _auto_free_ char *followed = S_ISLNK(st->st_mode) ? path_follow(path) : NULL;
    json_t *metadata = metadata_read(followed ?: path);

    json_object_set_new(entry, "size", json_sprintf("%lld", (long long)st->st_size));
    json_object_set_new(entry, "mode", json_integer(target_mode & ACCESSPERMS));
    json_object_set_new(entry, "permissions", describe_permissions(st->st_mode));
    json_object_set_new(entry, "modifiedTime",
                        json_from_time(seconds * 1000 + st->st_mtim.tv_nsec / 1000000));
    if (metadata)
        json_object_set_new(entry, "metadata", metadata);
    if (S_ISLNK(st->st_mode)) {
        _auto_free_ char *target = realpath(path, NULL);
        set_text(entry, "symlinkTarget", target ? target : path);
        json_object_set_new(entry, "isSymlink", json_true());
    }
}

static int fail_stat(const char *path, struct error *err)
{
    if (errno == ENOENT || errno == ENOTDIR)
        return fail(err, -ENOENT, "path not found: %s", path);
    return fail_errno(err, "stat '%s'", path);
}

int entry_describe(struct describer *describer, const char *path, json_t **ret_entry,
                   struct error *err)
{
    struct stat st, target;

    if (lstat(path, &st) < 0)
        return fail_stat(path, err);
    if (!S_ISLNK(st.st_mode))
        target = st;
    else if (path_stat(path, &target) < 0)
        target.st_mode = 0;

    json_t *entry = json_object();
    set_text(entry, "name", path_name(path));
    set_text(entry, "path", path);
    if (S_ISREG(target.st_mode) || S_ISDIR(target.st_mode))
        set_text(entry, "type", S_ISDIR(target.st_mode) ? "FILE_TYPE_DIRECTORY" : "FILE_TYPE_FILE");
    if (!describer->is_brief) {
        add_owners(describer, &st, entry);
        add_details(path, &st, target.st_mode, entry);
    }
    *ret_entry = entry;
    return 0;
}

int entry_require_directory(const char *path, struct error *err)
{
    struct stat st;

    if (path_stat(path, &st) < 0)
        return fail_stat(path, err);
    return S_ISDIR(st.st_mode) ? 0 : fail(err, -ENOTDIR, "path is not a directory: %s", path);
}
