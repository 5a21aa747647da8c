#include "daemon/volume/request.h"

#include <errno.h>
#include <fcntl.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "daemon/path.h"
#include "http/url.h"

#define ID_MAX 65535
#define DEFAULT_ID 1000 /* the templates' `user` */

int volume_read_ownership(const json_t *object, struct volume_request *request, struct error *err)
{
    if (json_read_int(object, "uid", 0, ID_MAX, &request->uid, err) < 0 ||
        json_read_int(object, "gid", 0, ID_MAX, &request->gid, err) < 0 ||
        json_read_int(object, "mode", 0, ALLPERMS, &request->mode, err) < 0)
        return err->code;
    return 0;
}

int volume_read_query(struct volume_request *request, struct error *err)
{
    static const char *const numbers[] = {"uid", "gid", "mode", "depth"};
    struct slice query = request->exchange->request.head.query;
    _auto_buffer_ struct buffer value = BUFFER(PATH_MAX - 2);
    _auto_json_ json_t *given = json_object();
    int r;

    for (size_t i = 0; i < ARRAY_SIZE(numbers); i++) {
        if ((r = url_query_get(query, numbers[i], &value, err)) < 0)
            return r;
        if (r > 0)
            json_object_set_new(given, numbers[i], json_from_bytes(buffer_slice(&value)));
    }
    request->uid = request->gid = request->mode = request->depth = UNSET;
    if (volume_read_ownership(given, request, err) < 0 ||
        json_read_int(given, "depth", 1, VOLUME_DEPTH_MAX, &request->depth, err) < 0 ||
        (r = url_query_get(query, "force", &value, err)) < 0)
        return err->code;
    request->force = r == 0 ? UNSET : strcasecmp(buffer_text(&value), "true") == 0;

    if ((r = url_query_get(query, "sync", &value, err)) < 0)
        return r;
    request->defers_sync = r > 0 && strcasecmp(buffer_text(&value), "false") == 0;

    if ((r = url_query_get(query, "path", &value, err)) <= 0)
        return r < 0 ? r : fail(err, -EINVAL, "'path' is required");
    _auto_free_ char *absolute = xasprintf("/%s", buffer_text(&value));
    return path_expand(absolute, "/", NULL, request->path, err);
}

struct account volume_owner(const struct volume_request *request)
{
    return (struct account){
        .uid = (uid_t)(request->uid == UNSET ? DEFAULT_ID : request->uid),
        .gid = (gid_t)(request->gid == UNSET ? DEFAULT_ID : request->gid),
    };
}

static json_t *json_from_timespec(struct timespec time)
{
    /* A tenant can set any time, and clients parse only four-digit years. */
    const time_t last = 253402300799;
    time_t seconds = time.tv_sec < 0 ? 0 : time.tv_sec > last ? last : time.tv_sec;

    return json_from_time(seconds * 1000 + time.tv_nsec / 1000000);
}

int volume_describe(const char *path, json_t **ret_entry, struct error *err)
{
    char target[PATH_MAX];
    struct stat file;

    if (lstat(path, &file) < 0)
        return errno == ENOENT || errno == ENOTDIR
                   ? fail(err, -ENOENT, "path '%s' does not exist", path)
                   : fail_errno(err, "stat '%s'", path);

    const char *type = S_ISREG(file.st_mode)   ? "file"
                       : S_ISDIR(file.st_mode) ? "directory"
                       : S_ISLNK(file.st_mode) ? "symlink"
                                               : "unknown";
    *ret_entry =
        json_pack("{s:o, s:o, s:s, s:I, s:i, s:I, s:I, s:o, s:o, s:o}", "name",
                  json_from_bytes(slice_of(path_name(path))), "path",
                  json_from_bytes(slice_of(path)), "type", type, "size", (json_int_t)file.st_size,
                  "mode", (int)(file.st_mode & ALLPERMS), "uid", (json_int_t)file.st_uid, "gid",
                  (json_int_t)file.st_gid, "atime", json_from_timespec(file.st_atim), "mtime",
                  json_from_timespec(file.st_mtim), "ctime", json_from_timespec(file.st_ctim));

    ssize_t length = S_ISLNK(file.st_mode) ? readlink(path, target, sizeof target) : -1;
    if (length >= 0)
        json_object_set_new(*ret_entry, "target",
                            json_from_bytes((struct slice){target, (size_t)length}));
    return 0;
}

int volume_respond(const struct volume_request *request, int status, struct error *err)
{
    _auto_json_ json_t *entry = NULL;

    if (volume_describe(request->path, &entry, err) < 0)
        return err->code;
    _auto_free_ char *text = json_to_text(entry);
    http_respond(request->exchange, status, "application/json", slice_of(text));
    return 0;
}

int volume_sync(struct error *err)
{
    /* On ext4, syncing a directory commits the whole journal. */
    _auto_close_ int root = open("/", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return root < 0 || fsync(root) < 0 ? fail_errno(err, "sync the workspace") : 0;
}
