#include "daemon/volume/service.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "contract/guest.h"
#include "daemon/files/entry.h"
#include "daemon/files/transfer.h"
#include "daemon/files/tree.h"
#include "daemon/path.h"
#include "daemon/volume/write.h"
#include "http/url.h"

#define LISTING_PIECE (64 * KIB)

static int proc_fds = -1; /* stays so unless the root has changed */

static void enter_workspace(void)
{
    _auto_close_ int fds = open("/proc/self/fd", O_PATH | O_DIRECTORY | O_CLOEXEC);

    if (chroot(GUEST_VOLUME_PATH) == 0 && chdir("/") == 0)
        proc_fds = take_fd(&fds);
}

static int read_file(struct volume_request *request, struct error *err)
{
    _auto_close_ int fd = path_open_file(request->path, O_RDONLY, err);
    struct stat file;

    if (fd < 0)
        return fd;
    if (fstat(fd, &file) < 0)
        return fail_errno(err, "stat '%s'", request->path);

    http_add_header(request->exchange, "X-Content-Type-Options", "nosniff");
    int r = http_start(request->exchange, 200, "application/octet-stream", file.st_size);
    if (r >= 0)
        r = http_write_file(request->exchange, fd, 0, (uint64_t)file.st_size);
    return r < 0 ? fail_code(err, r, "send '%s'", request->path) : 0;
}

struct listing {
    struct http_exchange *exchange;
    struct buffer unsent;
    size_t count;
};

static int send_listing(struct listing *listing, struct error *err)
{
    int r = http_write(listing->exchange, buffer_slice(&listing->unsent));

    buffer_clear(&listing->unsent);
    return r < 0 ? fail_code(err, r, "send the listing") : 0;
}

static int list_entry(const char *path, bool is_directory, void *context, struct error *err)
{
    struct listing *listing = context;
    _auto_json_ json_t *entry = NULL;

    (void)is_directory;
    if (volume_describe(path, &entry, err) < 0)
        return err->code == -ENOENT ? 0 : err->code;
    if (listing->count++ > 0)
        buffer_append_byte(&listing->unsent, ',');
    json_append(&listing->unsent, entry);
    return listing->unsent.len < LISTING_PIECE ? 0 : send_listing(listing, err);
}

static int list_directory(struct volume_request *request, struct error *err)
{
    struct listing listing = {request->exchange, BUFFER(4 * LISTING_PIECE)};
    int depth = request->depth == UNSET ? 1 : (int)request->depth;

    if (entry_require_directory(request->path, err) < 0)
        return err->code;
    http_start(request->exchange, 200, "application/json", HTTP_CHUNKED);
    buffer_append_byte(&listing.unsent, '[');
    int r = tree_walk(request->path, depth, list_entry, &listing, err);
    buffer_append_byte(&listing.unsent, ']');
    if (r >= 0)
        r = send_listing(&listing, err);
    buffer_free(&listing.unsent);
    return r;
}

static int set_ownership(const struct volume_request *request, struct error *err)
{
    if (chown(request->path, (uid_t)request->uid, (gid_t)request->gid) < 0 ||
        (request->mode != UNSET && chmod(request->path, (mode_t)request->mode) < 0))
        return fail_errno(err, "change '%s'", request->path);
    return request->defers_sync ? 0 : volume_sync(err);
}

static int make_directory(struct volume_request *request, struct error *err)
{
    struct account owner = volume_owner(request);

    if (request->force == true && path_make_parents(request->path, &owner, err) < 0)
        return err->code;
    if (mkdir(request->path, 0755) == 0) {
        request->uid = owner.uid;
        request->gid = owner.gid;
    } else if (errno != EEXIST || request->force != true) {
        return fail_errno(err, "make directory '%s'", request->path);
    } else if (entry_require_directory(request->path, err) < 0) {
        return err->code;
    }
    return set_ownership(request, err) ?: volume_respond(request, 201, err);
}

static int describe_path(struct volume_request *request, struct error *err)
{
    return volume_respond(request, 200, err);
}

static int update_path(struct volume_request *request, struct error *err)
{
    _auto_buffer_ struct buffer text = BUFFER(4 * KIB);
    _auto_json_ json_t *body = NULL;

    if (http_read_body(request->exchange, &text, err) < 0 ||
        json_parse_object(buffer_slice(&text), &body, err) < 0 ||
        volume_read_ownership(body, request, err) < 0)
        return err->code;
    return set_ownership(request, err) ?: volume_respond(request, 200, err);
}

static int remove_path(struct volume_request *request, struct error *err)
{
    _auto_json_ json_t *existing = NULL;

    if (strcmp(request->path, "/") == 0)
        return fail(err, -EINVAL, "the root of a volume cannot be removed");
    if (volume_describe(request->path, &existing, err) < 0 || tree_remove(request->path, err) < 0 ||
        volume_sync(err) < 0)
        return err->code;
    http_respond(request->exchange, 204, NULL, SLICE(""));
    return 0;
}

static int sync_all(struct volume_request *request, struct error *err)
{
    _auto_close_ int root = open("/", O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (root < 0 || syncfs(root) < 0)
        return fail_errno(err, "sync the workspace");
    http_respond(request->exchange, 204, NULL, SLICE(""));
    return 0;
}

static const struct {
    const char *method, *path;
    int (*handle)(struct volume_request *request, struct error *err);
} routes[] = {
    {"GET", "/volumecontent/*/file", read_file},
    {"PUT", "/volumecontent/*/file", volume_write_file},
    {"GET", "/volumecontent/*/dir", list_directory},
    {"POST", "/volumecontent/*/dir", make_directory},
    {"GET", "/volumecontent/*/path", describe_path},
    {"PATCH", "/volumecontent/*/path", update_path},
    {"DELETE", "/volumecontent/*/path", remove_path},
    {"POST", "/volumecontent/*/sync", sync_all},
};

static int dispatch(struct http_exchange *exchange, struct error *err)
{
    static pthread_once_t entered = PTHREAD_ONCE_INIT;

    pthread_once(&entered, enter_workspace);
    if (proc_fds < 0)
        return fail(err, -EIO, "this sandbox keeps no workspace");

    struct volume_request request = {exchange, proc_fds};
    for (size_t i = 0; i < ARRAY_SIZE(routes); i++)
        if (http_method_is(exchange, routes[i].method) &&
            url_path_match(exchange->request.head.path, routes[i].path, NULL, 0))
            return volume_read_query(&request, err) < 0 ? err->code
                                                        : routes[i].handle(&request, err);
    return fail(err, -ENOENT, "there is no such route");
}

void volume_serve(struct http_exchange *exchange)
{
    struct error err;

    int r = dispatch(exchange, &err);
    if (r == -ENOSPC)
        fail_context(&err, "the workspace is full");
    if (r < 0 && exchange->progress == RESPONSE_NONE)
        http_respond_named_error(exchange, r == -EEXIST ? 409 : transfer_status(r), err.message);
    else if (r < 0)
        http_abort(exchange);
}
