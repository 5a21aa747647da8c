#include "daemon/files/watch.h"

#include <errno.h>
#include <linux/magic.h>
#include <poll.h>
#include <search.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/statfs.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/json.h"
#include "daemon/files/tree.h"
#include "daemon/path.h"

/* For all watches together. Each directory pins about 2 KiB of the guest's memory in the kernel. */
#define DIRECTORIES_MAX 20000
#define WATCHED (IN_CREATE | IN_MODIFY | IN_ATTRIB | IN_DELETE | IN_MOVE | IN_MOVE_SELF)
/* Each watch that is removed queues an event, and the queue must not overflow. */
#define REMOVALS_AT_ONCE 1000

struct directory {
    int wd;
    char *path; /* NULL while it is outside the tree */
};

struct watch {
    int fd, root_wd;
    char *root;
    struct watch_options options;
    void *directories; /* a tsearch() tree, by wd */
    struct describer describer;
    bool has_strays; /* directories that have left the tree */

    watch_receiver *receive;
    void *context;
};

static const struct {
    const char *type;
    uint32_t mask;
    bool has_entry;
} kinds[] = {
    {"EVENT_TYPE_CREATE", IN_CREATE | IN_MOVED_TO, true},
    {"EVENT_TYPE_WRITE", IN_MODIFY, true},
    {"EVENT_TYPE_CHMOD", IN_ATTRIB, true},
    {"EVENT_TYPE_REMOVE", IN_DELETE | IN_DELETE_SELF, false},
    {"EVENT_TYPE_RENAME", IN_MOVED_FROM | IN_MOVE_SELF, false},
};

static atomic_int watch_count, directory_count;

static int compare_directories(const void *a, const void *b)
{
    return ((const struct directory *)a)->wd - ((const struct directory *)b)->wd;
}

static struct directory *find_directory(const struct watch *watch, int wd)
{
    struct directory **node =
        tfind(&(struct directory){wd}, &watch->directories, compare_directories);

    return node ? *node : NULL;
}

static void free_directory(void *directory)
{
    free(((struct directory *)directory)->path);
    free(directory);
    directory_count--;
}

/* Returns the watch descriptor, or 0 if the directory has gone already. */
static int add_directory(struct watch *watch, const char *path, uint32_t flags, struct error *err)
{
    _auto_free_ char *target = flags & IN_DONT_FOLLOW ? NULL : path_follow(path);
    int wd =
        inotify_add_watch(watch->fd, target ?: path, WATCHED | IN_ONLYDIR | IN_EXCL_UNLINK | flags);
    if (wd < 0 && (errno == ENOENT || errno == ENOTDIR))
        return 0;
    if (wd < 0 && errno != ENOSPC)
        return fail_errno(err, "watch '%s'", path);
    if (wd < 0 || directory_count >= DIRECTORIES_MAX)
        return fail(err, -ENOBUFS, "too many directories are watched (the limit is %d)",
                    DIRECTORIES_MAX);

    struct directory *directory = find_directory(watch, wd);
    if (!directory) {
        directory = xcalloc(1, sizeof *directory);
        directory->wd = wd;
        directory_count++;
        if (!tsearch(directory, &watch->directories, compare_directories))
            abort();
    }
    free(directory->path);
    directory->path = xstrdup(path);
    return wd;
}

static int report(struct watch *watch, const char *path, uint32_t mask, struct error *err)
{
    struct slice name = slice_of(path);
    struct error ignored;
    size_t kind = 0;

    while (kind < ARRAY_SIZE(kinds) && !(kinds[kind].mask & mask))
        kind++;
    if (kind == ARRAY_SIZE(kinds))
        return 0;

    slice_take_prefix(&name, watch->root);
    slice_take_prefix(&name, "/");
    json_t *entry = NULL;
    if (watch->options.include_entry && kinds[kind].has_entry)
        entry_describe(&watch->describer, path, &entry, &ignored);
    _auto_json_ json_t *event =
        json_pack("{so ss so*}", "name", json_from_bytes(name.len > 0 ? name : SLICE(".")), "type",
                  kinds[kind].type, "entry", entry);
    return watch->receive(event, watch->context, err);
}

static int add_existing(const char *path, bool is_directory, void *watch, struct error *err)
{
    return is_directory ? add_directory(watch, path, IN_DONT_FOLLOW, err) : 0;
}

/* What appeared in a new directory before we watched it has made no event. */
static int add_and_report(const char *path, bool is_directory, void *watch, struct error *err)
{
    int r = add_existing(path, is_directory, watch, err);

    return r < 0 ? r : report(watch, path, IN_CREATE, err);
}

/* It stays watched, so that nothing is missed if it has only moved within the tree. */
static void disown_if_inside(const void *node, VISIT visit, void *moved)
{
    struct directory *directory = *(struct directory *const *)node;
    struct slice rest = slice_of(directory->path);

    (void)visit;
    if (slice_take_prefix(&rest, moved) && (rest.len == 0 || slice_starts_with(rest, "/")))
        free(take_ptr(&directory->path));
}

struct sweep {
    int fd, removed;
};

static void unwatch_if_stray(const void *node, VISIT visit, void *context)
{
    const struct directory *directory = *(struct directory *const *)node;
    struct sweep *sweep = context;

    if ((visit == postorder || visit == leaf) && !directory->path &&
        sweep->removed < REMOVALS_AT_ONCE)
        sweep->removed += inotify_rm_watch(sweep->fd, directory->wd) == 0;
}

/* Only with no event left to read is it sure that they have not come back. */
static void unwatch_strays(struct watch *watch)
{
    struct sweep sweep = {watch->fd};

    if (!watch->has_strays || fd_wait(watch->fd, POLLIN, 0) > 0)
        return;
    twalk_r(watch->directories, unwatch_if_stray, &sweep);
    watch->has_strays = sweep.removed == REMOVALS_AT_ONCE;
}

static int follow_directory(struct watch *watch, char *path, uint32_t mask, struct error *err)
{
    if (mask & IN_MOVED_FROM)
        twalk_r(watch->directories, disown_if_inside, path);
    if (!(mask & (IN_CREATE | IN_MOVED_TO)))
        return 0;

    int r = add_directory(watch, path, IN_DONT_FOLLOW, err);
    if (r <= 0)
        return r;
    return tree_walk(path, INT_MAX, mask & IN_CREATE ? add_and_report : add_existing, watch, err);
}

static int handle(struct watch *watch, const struct inotify_event *event, struct error *err)
{
    struct directory *directory = find_directory(watch, event->wd);

    if (event->mask & IN_Q_OVERFLOW)
        return fail(err, -ENOBUFS, "events came faster than they were read, and some were lost");
    if (directory && event->mask & IN_IGNORED) {
        tdelete(directory, &watch->directories, compare_directories);
        free_directory(directory);
        return 0;
    }
    /* This event comes after the one that would have given it a new path. */
    if (directory && !directory->path && event->mask & IN_MOVE_SELF)
        watch->has_strays = true;
    if (!directory || !directory->path)
        return 0;
    /* A directory's own events also come from its parent, except for the root. */
    if (event->len == 0)
        return event->wd == watch->root_wd ? report(watch, watch->root, event->mask, err) : 0;

    _auto_free_ char *path =
        xasprintf("%s/%s", strcmp(directory->path, "/") == 0 ? "" : directory->path, event->name);
    int r = report(watch, path, event->mask, err);
    if (r >= 0 && watch->options.recursive && event->mask & IN_ISDIR)
        r = follow_directory(watch, path, event->mask, err);
    return r;
}

int watch_read(struct watch *watch, watch_receiver *receive, void *context, struct error *err)
{
    _Alignas(struct inotify_event) char bytes[8 * KIB];

    ssize_t count = read(watch->fd, bytes, sizeof bytes);
    if (count < 0)
        return errno == EAGAIN ? 0 : fail_errno(err, "read events");

    watch->receive = receive;
    watch->context = context;
    for (size_t offset = 0; offset < (size_t)count;) {
        const struct inotify_event *event = (const void *)(bytes + offset);
        int r = handle(watch, event, err);
        if (r < 0)
            return r;
        offset += sizeof *event + event->len;
    }
    unwatch_strays(watch);
    return 1;
}

static bool is_network_mount(const char *path)
{
    _auto_free_ char *followed = path_follow(path);
    struct statfs fs;

    return statfs(followed, &fs) == 0 &&
           (fs.f_type == NFS_SUPER_MAGIC || fs.f_type == CIFS_SUPER_MAGIC ||
            fs.f_type == SMB2_SUPER_MAGIC || fs.f_type == FUSE_SUPER_MAGIC);
}

int watch_new(const char *path, struct watch_options options, struct watch **ret_watch,
              struct error *err)
{
    int r = entry_require_directory(path, err);
    if (r < 0)
        return r;
    if (!options.allow_network_mounts && is_network_mount(path))
        return fail(err, -EINVAL, "cannot watch path on network filesystem: %s", path);

    _auto_watch_ struct watch *watch = xcalloc(1, sizeof *watch);
    *watch = (struct watch){.fd = -1, .root = xstrdup(path), .options = options};
    if (++watch_count > WATCHES_MAX)
        return fail(err, -ENOBUFS, "the sandbox already has %d watchers", WATCHES_MAX);
    watch->fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    if (watch->fd < 0)
        return fail_errno(err, "make a watcher");

    r = watch->root_wd = add_directory(watch, path, IN_DELETE_SELF, err);
    if (r >= 0 && options.recursive)
        r = tree_walk(path, INT_MAX, add_existing, watch, err);
    if (r < 0)
        return r;
    *ret_watch = take_ptr(&watch);
    return 0;
}

void watch_free(struct watch **watch)
{
    if (!*watch)
        return;

    close_fd(&(*watch)->fd);
    tdestroy((*watch)->directories, free_directory);
    free((*watch)->root);
    free(take_ptr(watch));
    watch_count--;
}

int watch_fd(const struct watch *watch)
{
    return watch->fd;
}
