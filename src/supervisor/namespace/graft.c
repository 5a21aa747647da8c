#include "supervisor/namespace/graft.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/beneath.h"
#include "base/fd.h"
#include "supervisor/storage/workspace.h"

/* The tenant may own the tree, so each step is one plain name: no link, no "..". */
static int step_into(int *place, struct slice name, const struct graft_site *site, bool create,
                     struct error *err)
{
    struct open_how how = {
        .flags = O_PATH | (create ? O_DIRECTORY : 0),
        .resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS | (create ? RESOLVE_NO_XDEV : 0),
    };
    char text[NAME_MAX + 1];

    if (slice_is(name, ".") || slice_is(name, "..") || !slice_copy(name, text, sizeof text))
        return fail(err, -EINVAL, "'%s' is not a plain absolute path", site->path);
    if (create && mkdirat(*place, text, 0755) == 0 &&
        fchownat(*place, text, site->root_uid, site->root_uid, AT_SYMLINK_NOFOLLOW) < 0)
        return fail_errno(err, "create %s", site->path);

    int next = open_resolved(*place, text, how);
    if (next < 0 && errno == EXDEV)
        return fail(err, -EINVAL, "'%s' is in or on another mount", site->path);
    if (next < 0 && errno == ELOOP)
        return fail(err, -EINVAL, "'%s' leads through a symbolic link", site->path);
    if (next < 0)
        return fail(err, -EINVAL, "'%s': %m", site->path);

    close_fd(place);
    *place = next;
    return 0;
}

static int enter_and_find(const struct graft_site *site, bool create, int *ret_fd,
                          struct error *err)
{
    struct slice rest = slice_of(site->path), name;
    size_t depth = 0;

    if (!slice_take_prefix(&rest, "/"))
        return fail(err, -EINVAL, "'%s' is not an absolute path", site->path);
    if (setns(site->guest_pidfd, CLONE_NEWNS) < 0)
        return fail_errno(err, "enter the sandbox");

    _auto_close_ int place = open("/", O_PATH | O_CLOEXEC);
    while (slice_take_field(&rest, '/', &name))
        if (name.len > 0 && (depth++, step_into(&place, name, site, create, err) < 0))
            return err->code;
    if (depth == 0)
        return fail(err, -EINVAL, "nothing can be mounted on '/'");

    *ret_fd = take_fd(&place);
    return 0;
}

static int attach(int tree, struct mount_attr attributes, int place, struct error *err)
{
    if (mount_setattr(tree, "", AT_EMPTY_PATH | AT_RECURSIVE, &attributes, sizeof attributes) < 0 ||
        move_mount(tree, "", place, "", MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH) < 0)
        return fail_errno(err, "add the mount");
    return 0;
}

int graft_workspace(const struct graft_site *site, const char *stage, int workspace_mount_fd,
                    bool read_only, struct error *err)
{
    _auto_free_ char *namespace_path = xasprintf("/proc/%d/ns/user", site->guest_pid);
    _auto_close_ int users = open(namespace_path, O_RDONLY | O_CLOEXEC), place = -1;

    /* Only an attached mount can be cloned in part, so it is attached where nobody sees it.
     * Had the guest's pid been reused, entering by its pidfd would fail below. */
    if (users < 0 || unshare(CLONE_NEWNS) < 0 || chdir(stage) < 0 ||
        move_mount(workspace_mount_fd, "", AT_FDCWD, "disk", MOVE_MOUNT_F_EMPTY_PATH) < 0)
        return fail_errno(err, "stage the workspace");
    _auto_close_ int tree = open_tree(AT_FDCWD, "disk/" WORKSPACE_FILES,
                                      OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_SYMLINK_NOFOLLOW);
    if (tree < 0)
        return fail(err, -EUCLEAN, "the workspace's image is damaged or of a newer format: %m");

    struct mount_attr attributes = {
        .attr_set = MOUNT_ATTR_IDMAP | (read_only ? MOUNT_ATTR_RDONLY : 0),
        .userns_fd = (uint64_t)users,
    };
    return enter_and_find(site, true, &place, err) < 0 ? err->code
                                                       : attach(tree, attributes, place, err);
}

int graft_mount(const struct graft_site *site, int mount_fd, struct error *err)
{
    const struct mount_attr inert = {.attr_set = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV};
    _auto_close_ int place = -1;

    return enter_and_find(site, true, &place, err) ?: attach(mount_fd, inert, place, err);
}

int graft_read_only(const struct graft_site *site, struct error *err)
{
    _auto_close_ int place = -1;

    if (enter_and_find(site, false, &place, err) < 0)
        return err->code;
    _auto_close_ int tree =
        open_tree(place, "", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH | AT_RECURSIVE);
    if (tree < 0)
        return fail_errno(err, "clone the mount of '%s'", site->path);
    return attach(tree, (struct mount_attr){.attr_set = MOUNT_ATTR_RDONLY}, place, err);
}
