#include "unpacker/tree.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/beneath.h"
#include "base/fd.h"

#define DEPTH_MAX 256

int tree_path_parse(const char *text, struct tree_path *ret_path, struct error *err)
{
    char *path = ret_path->folder;
    size_t length = 1, last = 1, depth = 0;

    path[0] = '.';
    for (struct slice rest = slice_of(text), part; slice_take_field(&rest, '/', &part);) {
        if (slice_is(part, ".."))
            return fail(err, -EBADMSG, "the path would leave the layer's root");
        if (part.len == 0 || slice_is(part, "."))
            continue;
        if (++depth > DEPTH_MAX || length + part.len + 2 >= PATH_MAX)
            return fail(err, -EFBIG, "a path can have at most %d parts and %d bytes", DEPTH_MAX,
                        PATH_MAX - 5);
        last = length;
        path[length] = '/';
        memcpy(path + length + 1, part.ptr, part.len);
        length += part.len + 1;
    }
    path[length] = path[last] = '\0';
    ret_path->name = path + last + (depth > 0);
    return 0;
}

int tree_open(const struct tree *tree, const char *path, int *ret_fd, struct error *err)
{
    *ret_fd = open_folder_beneath(tree->root, path, 0);
    if (*ret_fd >= 0)
        return 0;
    if (errno == EXDEV)
        return fail(err, -EBADMSG, "the path would leave the layer's root through a link");
    return fail_errno(err, "open its folder");
}

/* Adding files has changed the time that the archive gave the folder. */
void tree_leave(struct tree *tree)
{
    if (tree->folder >= 0)
        futimens(tree->folder, (struct timespec[]){tree->modified, tree->modified});
    close_fd(&tree->folder);
}

static int settle_in(struct tree *tree, const char *path, int fd, struct error *err)
{
    struct stat folder;

    tree_leave(tree);
    tree->folder = fd;
    slice_copy(slice_of(path), tree->path, sizeof tree->path);
    if (fstat(fd, &folder) < 0)
        return fail_errno(err, "open its folder");
    tree->modified = folder.st_mtim;
    return 0;
}

/* An archive need not list a file's folders. */
static int make_folders(struct tree *tree, const char *path, struct error *err)
{
    char prefix[PATH_MAX];

    for (struct slice rest = slice_of(path), name; slice_take_field(&rest, '/', &name);) {
        size_t start = (size_t)(name.ptr - path);
        int fd = -1;

        slice_copy((struct slice){path, start + name.len}, prefix, sizeof prefix);
        int r = tree_open(tree, prefix, &fd, err);
        if (r == -ENOENT || r == -ENOTDIR)
            r = tree_make_folder(tree, prefix + start, &fd, err);
        if (r < 0 || settle_in(tree, prefix, fd, err) < 0)
            return err->code;
    }
    return 0;
}

int tree_enter(struct tree *tree, const char *path, struct error *err)
{
    int fd;

    if (tree->folder >= 0 && strcmp(tree->path, path) == 0)
        return 0;
    tree_leave(tree);
    int r = tree_open(tree, path, &fd, err);
    if (r == -ENOENT || r == -ENOTDIR)
        return make_folders(tree, path, err);
    return r ?: settle_in(tree, path, fd, err);
}

int tree_mark_opaque(struct tree *tree, const char *name, struct error *err)
{
    if (!buffer_printf(tree->opaque, "%s/%s%c", tree->path, name, '\0'))
        return fail(err, -EFBIG, "the layer replaces too many folders");
    return 0;
}

int tree_unlink(struct tree *tree, const char *name)
{
    int r = unlinkat(tree->folder, name, 0);
    return r < 0 && errno == EISDIR ? unlinkat(tree->folder, name, AT_REMOVEDIR) : r;
}

static int make_and_open(int parent, const char *name)
{
    if (mkdirat(parent, name, 0755) < 0 && errno != EEXIST)
        return -1;
    return openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

int tree_make_folder(struct tree *tree, const char *name, int *ret_fd, struct error *err)
{
    *ret_fd = make_and_open(tree->folder, name);
    if (*ret_fd >= 0)
        return 0;

    /* A whiteout or a file had the name, and hid the layers below. The folder must too. */
    if (errno != ENOTDIR || unlinkat(tree->folder, name, 0) < 0 ||
        (*ret_fd = make_and_open(tree->folder, name)) < 0)
        return fail_errno(err, "create a folder");
    return tree_mark_opaque(tree, name, err);
}

/* A whiteout is for the layers below, and leaves what this one has under that name. */
int tree_white_out(struct tree *tree, const char *name, struct error *err)
{
    struct stat file;

    if (!name[0] || strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
        return fail(err, -EBADMSG, "the whiteout names no file in its folder");
    if (mknodat(tree->folder, name, S_IFCHR, 0) == 0)
        return 0;
    if (errno != EEXIST || fstatat(tree->folder, name, &file, AT_SYMLINK_NOFOLLOW) < 0)
        return fail_errno(err, "create a whiteout");
    return S_ISDIR(file.st_mode) ? tree_mark_opaque(tree, name, err) : 0;
}
