#include "supervisor/namespace/changes.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/file.h"
#include "contract/protocol.h"
#include "supervisor/namespace/rootfs.h"

#define DEPTH_MAX 64

struct walk {
    struct buffer list, path;
    bool cut_short;
};

static int open_folder(int parent, const char *name)
{
    return openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

static void note(struct walk *walk, char kind)
{
    /* One entry's room is kept for saying that the list is incomplete. */
    if (walk->list.len + walk->path.len + 4 > walk->list.max)
        walk->list.overflowed = walk->cut_short = true;
    else
        buffer_printf(&walk->list, "%c%s%c", kind, buffer_text(&walk->path), '\0');
}

/* Such a folder was made anew or moved here, so the template's is gone. */
static bool hides_template(int folder)
{
    return fgetxattr(folder, "trusted.overlay.opaque", NULL, 0) > 0 ||
           fgetxattr(folder, "trusted.overlay.redirect", NULL, 0) > 0;
}

static void walk_folder(struct walk *walk, int upper, int lower, int depth);

// NOLINTNEXTLINE(misc-no-recursion): DEPTH_MAX bounds it
static void visit(struct walk *walk, int upper, int lower, const char *name, int depth)
{
    struct stat now, before;
    bool existed = lower >= 0 && fstatat(lower, name, &before, AT_SYMLINK_NOFOLLOW) == 0;

    if (fstatat(upper, name, &now, AT_SYMLINK_NOFOLLOW) < 0) {
        walk->cut_short = true;
    } else if (S_ISCHR(now.st_mode)) { /* the overlay's mark for a deletion */
        note(walk, CHANGE_DELETED);
    } else if (!S_ISDIR(now.st_mode)) {
        note(walk, existed ? CHANGE_MODIFIED : CHANGE_CREATED);
    } else {
        int folder = open_folder(upper, name);
        bool merged = existed && S_ISDIR(before.st_mode) && !hides_template(folder);
        _auto_close_ int below = merged ? open_folder(lower, name) : -1;

        if (existed && !merged)
            note(walk, CHANGE_DELETED);
        if (!merged)
            note(walk, CHANGE_CREATED);
        walk_folder(walk, folder, below, depth + 1);
    }
}

/* Takes `upper`. */
// NOLINTNEXTLINE(misc-no-recursion)
static void walk_folder(struct walk *walk, int upper, int lower, int depth)
{
    _auto_closedir_ DIR *folder = upper >= 0 && depth <= DEPTH_MAX ? fdopendir(upper) : NULL;
    size_t length = walk->path.len;

    if (!folder) {
        close_fd(&upper);
        walk->cut_short = true;
    }
    for (const char *name; !walk->list.overflowed && (name = directory_next(folder));) {
        buffer_printf(&walk->path, "/%s", name);
        visit(walk, upper, lower, name, depth);
        walk->path.len = length;
    }
    walk->cut_short |= !walk->list.overflowed && errno;
}

int changes_list(int disk_mount_fd, const char *template_root, int *ret_fd, struct error *err)
{
    struct walk walk = {BUFFER(CHANGES_MAX_BYTES),
                        BUFFER((size_t)(DEPTH_MAX + 1) * (NAME_MAX + 1))};
    _auto_close_ int lower = open_folder(AT_FDCWD, template_root);
    _auto_close_ int fd = memfd_create("changes", MFD_CLOEXEC);
    if (lower < 0 || fd < 0)
        return fail_errno(err, "list the changed files");

    walk_folder(&walk, open_folder(disk_mount_fd, ROOTFS_UPPER), lower, 0);
    if (walk.cut_short)
        buffer_printf(&walk.list, "%c%c", CHANGE_MORE, '\0');
    int r = fd_write_all(fd, buffer_slice(&walk.list), NO_DEADLINE);
    buffer_free(&walk.list);
    buffer_free(&walk.path);
    if (r < 0)
        return fail_code(err, r, "list the changed files");

    *ret_fd = take_fd(&fd);
    return 0;
}
