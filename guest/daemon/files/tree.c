#include "daemon/files/tree.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"
#include "daemon/path.h"

/* For the names of all the directories that one walk is inside, with a pointer to each. */
#define NAMES_MAX (32 * MIB)

struct walk {
    tree_visitor *visit;
    void *context;
    struct buffer path; /* empty for the root directory */
    size_t room;
};

static int too_deep(struct error *err)
{
    return fail(err, -EINVAL, "directories are nested more than %d deep", TREE_DEPTH_MAX);
}

static bool is_directory(DIR *parent, const struct dirent *entry)
{
    struct stat st;

    if (entry->d_type != DT_UNKNOWN)
        return entry->d_type == DT_DIR;
    return fstatat(dirfd(parent), entry->d_name, &st, AT_SYMLINK_NOFOLLOW) == 0 &&
           S_ISDIR(st.st_mode);
}

/* Each name ends with a NUL, and follows a 'd' for a directory or else a '-'. Returns the count. */
static int read_names(const char *path, struct buffer *names, struct error *err)
{
    _auto_free_ char *followed = path_follow(*path ? path : "/");
    _auto_closedir_ DIR *directory = opendir(followed);
    int count = 0;

    if (!directory)
        return errno == ENOENT || errno == ENOTDIR || errno == EACCES || errno == EPERM
                   ? 0
                   : fail_errno(err, "read directory '%s'", path);
    for (const struct dirent *entry; (entry = readdir(directory));) {
        if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0)
            continue;
        buffer_append_byte(names, is_directory(directory, entry) ? 'd' : '-');
        buffer_append(names, (struct slice){entry->d_name, strlen(entry->d_name) + 1});
        if (names->overflowed || names->len + (size_t)++count * sizeof(char *) > names->max)
            return fail(err, -ENOBUFS, "directory '%s' has too many entries to list", path);
    }
    return count;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a + 1, *(const char *const *)b + 1);
}

static const char **sort_names(struct slice names, size_t count)
{
    const char **sorted = xcalloc(count, sizeof *sorted);
    struct slice name;

    for (size_t i = 0; slice_take_until(&names, '\0', &name); i++)
        sorted[i] = name.ptr;
    qsort(sorted, count, sizeof *sorted, compare_names);
    return sorted;
}

static int walk_below(struct walk *walk, int level, int depth, struct error *err)
{
    _auto_buffer_ struct buffer names = BUFFER(walk->room);
    size_t base = walk->path.len;

    int count = read_names(buffer_text(&walk->path), &names, err), r = 0;
    if (count <= 0)
        return count;
    if (level > TREE_DEPTH_MAX)
        return too_deep(err);

    _auto_free_ const char **sorted = sort_names(buffer_slice(&names), (size_t)count);
    for (int i = 0; r >= 0 && i < count; i++) {
        walk->path.len = base;
        walk->room = names.max - names.len - (size_t)count * sizeof *sorted;
        if (!buffer_printf(&walk->path, "/%s", sorted[i] + 1))
            return fail(err, -ENAMETOOLONG, "a path is longer than %d bytes", PATH_MAX - 1);

        r = walk->visit(walk->path.data, sorted[i][0] == 'd', walk->context, err);
        if (r >= 0 && sorted[i][0] == 'd' && level < depth)
            r = walk_below(walk, level + 1, depth, err);
    }
    return r;
}

int tree_walk(const char *path, int depth, tree_visitor *visit, void *context, struct error *err)
{
    struct walk walk = {visit, context, BUFFER(PATH_MAX - 1), NAMES_MAX};

    if (strcmp(path, "/") != 0)
        buffer_append(&walk.path, slice_of(path));
    int r = walk_below(&walk, 1, depth, err);
    buffer_free(&walk.path);
    return r;
}

static int remove_at(int parent_fd, const char *name, int level, struct error *err)
{
    if (unlinkat(parent_fd, name, 0) == 0 || errno == ENOENT || errno == ENOTDIR)
        return 0;
    if (errno != EISDIR)
        return fail_errno(err, "remove '%s'", name);
    if (level > TREE_DEPTH_MAX)
        return too_deep(err);

    _auto_close_ int fd = openat(parent_fd, name, O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    _auto_closedir_ DIR *directory = fd < 0 ? NULL : fdopendir(fd);
    if (!directory)
        return errno == ENOENT ? 0 : fail_errno(err, "open '%s'", name);
    int directory_fd = take_fd(&fd);

    for (const char *child; (child = directory_next(directory));) {
        int r = remove_at(directory_fd, child, level + 1, err);
        if (r < 0)
            return r;
    }
    if (unlinkat(parent_fd, name, AT_REMOVEDIR) < 0 && errno != ENOENT)
        return fail_errno(err, "remove '%s'", name);
    return 0;
}

int tree_remove(const char *path, struct error *err)
{
    return remove_at(AT_FDCWD, path, 0, err);
}
