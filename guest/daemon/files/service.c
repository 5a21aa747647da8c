#include "daemon/files/service.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "daemon/files/tree.h"
#include "daemon/files/watchers.h"
#include "daemon/path.h"

/* The path that a member of the request names, and whose it is. */
struct place {
    struct account account;
    char path[PATH_MAX];
};

struct listing {
    struct call *call;
    struct describer describer;
    size_t count;
};

static int read_place(const struct call *call, const char *key, struct place *place,
                      struct error *err)
{
    const char *path = "";

    int r = call_account(call, &place->account, err);
    if (r < 0 || (r = json_read_text(call->request, key, &path, err)) < 0)
        return r;
    return path_resolve(path, &place->account, place->path, err);
}

/* The first Python clients fail on a field that they do not know. */
static struct describer describer_for(const struct call *call)
{
    return (struct describer){
        .is_brief = slice_is(http_header(call->exchange, "User-Agent"), "connect-python")};
}

static int reply_with_entry(struct call *call, const char *path, struct error *err)
{
    struct describer describer = describer_for(call);
    json_t *entry;

    int r = entry_describe(&describer, path, &entry, err);
    if (r < 0)
        return r;
    _auto_json_ json_t *reply = json_pack("{so}", "entry", entry);
    json_append(&call->reply, reply);
    return 0;
}

static int rpc_stat(struct call *call, struct error *err)
{
    struct place place;

    int r = read_place(call, "path", &place, err);
    return r < 0 ? r : reply_with_entry(call, place.path, err);
}

static int rpc_make_dir(struct call *call, struct error *err)
{
    struct place place;
    struct stat st;

    int r = read_place(call, "path", &place, err);
    if (r < 0)
        return r;
    if (path_stat(place.path, &st) == 0)
        return S_ISDIR(st.st_mode)
                   ? fail(err, -EEXIST, "directory already exists: %s", place.path)
                   : fail(err, -EINVAL, "path already exists but it is not a directory: %s",
                          place.path);

    r = path_make_directories(place.path, &place.account, err);
    return r < 0 ? r : reply_with_entry(call, place.path, err);
}

static int rpc_move(struct call *call, struct error *err)
{
    struct place source, destination;
    struct stat st;

    int r = read_place(call, "source", &source, err);
    if (r < 0 || (r = read_place(call, "destination", &destination, err)) < 0)
        return r;
    if (lstat(source.path, &st) < 0)
        return fail(err, -ENOENT, "source file not found: %s", source.path);

    r = path_make_parents(destination.path, &destination.account, err);
    if (r < 0)
        return r;
    if (rename(source.path, destination.path) < 0)
        return fail_errno(err, "move '%s' to '%s'", source.path, destination.path);
    return reply_with_entry(call, destination.path, err);
}

static int rpc_remove(struct call *call, struct error *err)
{
    struct place place;

    int r = read_place(call, "path", &place, err);
    return r < 0 ? r : tree_remove(place.path, err);
}

static int list_one(const char *path, bool is_directory, void *context, struct error *err)
{
    struct listing *listing = context;
    _auto_json_ json_t *entry = NULL;

    (void)is_directory;
    int r = entry_describe(&listing->describer, path, &entry, err);
    if (r < 0)
        return r == -ENOENT || r == -EACCES ? 0 : r;

    if (listing->count++ > 0)
        buffer_append_byte(&listing->call->reply, ',');
    json_append(&listing->call->reply, entry);
    return call_flush(listing->call, err);
}

static int rpc_list_dir(struct call *call, struct error *err)
{
    struct listing listing = {call, describer_for(call)};
    struct place place;
    int64_t depth = 1;

    int r = read_place(call, "path", &place, err);
    if (r < 0 || (r = json_read_int(call->request, "depth", 0, UINT32_MAX, &depth, err)) < 0 ||
        (r = entry_require_directory(place.path, err)) < 0)
        return r;

    buffer_append(&call->reply, SLICE("{\"entries\":["));
    r = tree_walk(place.path, (int)MIN(depth, INT_MAX), list_one, &listing, err);
    buffer_append(&call->reply, SLICE("]}"));
    return r;
}

static int open_watch(const struct call *call, struct watch **ret_watch, struct error *err)
{
    struct watch_options options = {0};
    struct place place;

    if (read_place(call, "path", &place, err) < 0 ||
        json_read_bool(call->request, "recursive", &options.recursive, err) < 0 ||
        json_read_bool(call->request, "includeEntry", &options.include_entry, err) < 0 ||
        json_read_bool(call->request, "allowNetworkMounts", &options.allow_network_mounts, err) < 0)
        return err->code;
    return watch_new(place.path, options, ret_watch, err);
}

static int send_event(const json_t *event, void *call, struct error *err)
{
    _auto_json_ json_t *message = json_pack("{sO}", "filesystem", event);
    _auto_free_ char *text = json_to_text(message);

    return call_send(call, slice_of(text), err);
}

static int rpc_watch_dir(struct call *call, struct error *err)
{
    _auto_watch_ struct watch *watch = NULL;

    int r = open_watch(call, &watch, err);
    if (r >= 0)
        r = call_send(call, SLICE("{\"start\":{}}"), err);
    while (r >= 0 && (r = call_wait(call, watch_fd(watch), POLLIN, err)) >= 0)
        r = r > 0 ? watch_read(watch, send_event, call, err)
                  : call_send(call, SLICE("{\"keepalive\":{}}"), err);
    return r;
}

static int rpc_create_watcher(struct call *call, struct error *err)
{
    struct watch *watch = NULL;
    char id[WATCHER_ID_SIZE];

    int r = open_watch(call, &watch, err);
    if (r < 0 || (r = watchers_add(watch, id, err)) < 0)
        return r;
    buffer_printf(&call->reply, "{\"watcherId\":\"%s\"}", id);
    return 0;
}

static int rpc_get_watcher_events(struct call *call, struct error *err)
{
    const char *id = "";

    if (json_read_text(call->request, "watcherId", &id, err) < 0)
        return err->code;
    buffer_append(&call->reply, SLICE("{\"events\":["));
    int r = watchers_drain(id, &call->reply, err);
    buffer_append(&call->reply, SLICE("]}"));
    return r;
}

static int rpc_remove_watcher(struct call *call, struct error *err)
{
    const char *id = "";

    int r = json_read_text(call->request, "watcherId", &id, err);
    return r < 0 ? r : watchers_remove(id, err);
}

const struct rpc filesystem_rpcs[] = {
    {"/filesystem.Filesystem/Stat", rpc_stat},
    {"/filesystem.Filesystem/MakeDir", rpc_make_dir},
    {"/filesystem.Filesystem/Move", rpc_move},
    {"/filesystem.Filesystem/Remove", rpc_remove},
    {"/filesystem.Filesystem/ListDir", rpc_list_dir},
    {"/filesystem.Filesystem/WatchDir", rpc_watch_dir, .is_stream = true},
    {"/filesystem.Filesystem/CreateWatcher", rpc_create_watcher},
    {"/filesystem.Filesystem/GetWatcherEvents", rpc_get_watcher_events},
    {"/filesystem.Filesystem/RemoveWatcher", rpc_remove_watcher},
    {0},
};
