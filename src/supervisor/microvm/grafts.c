#include "supervisor/microvm/grafts.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <string.h>

#include "base/clock.h"
#include "base/fd.h"
#include "contract/vm_call.h"
#include "supervisor/storage/disk.h"

static int note(const struct site *site, const char *id, const struct shell_graft *graft,
                struct error *err)
{
    _auto_free_ char *image = site_disk_path(site, id);
    _auto_close_ int disk = -1, fd = -1;

    if (disk_reopen(image, &disk, err) < 0)
        return err->code;
    fd = openat(disk, IMAGE_SECRET_FOLDER "/" GRAFTS_NOTE,
                O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0 || fd_write_all(fd, (struct slice){(const char *)graft, sizeof *graft}, 0) < 0)
        return fail_errno(err, "note the mount of '%s'", graft->path);
    return 0;
}

int shell_graft(const struct site *site, const char *id, const struct graft_site *shell,
                const struct shell_graft *graft, int mount_fd, struct error *err)
{
    _auto_close_ int home = open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC);
    _auto_free_ char *path = xasprintf(SHELL_SHARE "%s", graft->path);
    struct graft_site place = *shell;

    if (graft->path[0] != '/')
        return fail(err, -EINVAL, "'%s' is not an absolute path", graft->path);
    place.path = path;
    int r = mount_fd < 0 ? graft_read_only(&place, err)
                         : graft_workspace(&place, site->stage, mount_fd, graft->read_only, err);
    if (setns(home, CLONE_NEWNS) < 0)
        return fail_errno(err, "return from the shell");

    /* A path outside the workspaces exists in the VM alone. */
    if (r == -EINVAL && mount_fd < 0)
        return 0;
    return r ?: note(site, id, graft, err);
}

int vm_graft(const struct site *site, const char *id, const struct graft_site *shell,
             const struct shell_graft *graft, int mount_fd, struct error *err)
{
    struct vm_call call = {mount_fd < 0 ? VM_CALL_READ_ONLY : VM_CALL_MOUNT, graft->read_only};

    memcpy(call.path, graft->path, sizeof call.path);
    return shell_graft(site, id, shell, graft, mount_fd, err)
               ?: vm_call(site->instance, id, &call, deadline_in(VM_PATIENCE_MS), NULL, err);
}
