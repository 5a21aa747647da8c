#include "supervisor/microvm/saving.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "contract/vm_call.h"
#include "supervisor/microvm/grafts.h"
#include "supervisor/microvm/snapshot.h"
#include "supervisor/namespace/rootfs.h"
#include "supervisor/saved/criu.h"
#include "supervisor/saved/files.h"
#include "supervisor/saved/outside.h"
#include "supervisor/storage/workspace.h"

#define WRITE_OUT_PATIENCE_MS 900000

struct resumption {
    const struct saved_task *task;
    struct saved_image *image;
};

int vm_save(const struct saved_task *task, const struct saved_source *source,
            struct saved_image *image, struct error *err)
{
    const struct cgroup *tree = &task->site->cgroups;
    const bool with_memory = !(task->order->flags & SAVE_DISK_ONLY);
    const struct vm_call call = {with_memory ? VM_CALL_SAVE : VM_CALL_SAVE_DISK};
    const int disk = source->disk_mount_fd;
    _auto_close_ int standstill = -1;

    /* Frozen, even a hostile shell keeps still under the copy. */
    if (cgroup_set_frozen(tree, task->id, false, err) < 0 ||
        vm_call(task->site->instance, task->id, &call, deadline_in(WRITE_OUT_PATIENCE_MS),
                &standstill, err) < 0 ||
        cgroup_await_frozen(tree, task->id, err) < 0 ||
        files_copy(disk, ROOTFS_UPPER, image->folder, err) < 0)
        return err->code;
    if (faccessat(disk, IMAGE_SECRET_FOLDER "/" GRAFTS_NOTE, F_OK, 0) == 0 &&
        files_copy(disk, IMAGE_SECRET_FOLDER "/" GRAFTS_NOTE, image->folder, err) < 0)
        return err->code;
    image->manifest.has_memory = with_memory;
    return 0;
}

static int fill_disk(const struct launch_order *order, const struct rootfs_parts *parts,
                     struct error *err)
{
    const struct resumption *resumption = order->files;
    return outside_fill_disk(resumption->image, parts, err);
}

static int mount_workspace(const struct saved_task *task, const char *id, int *ret_mount_fd,
                           struct error *err)
{
    _auto_free_ char *path = workspace_image_path(task->site->instance, id);

    for (size_t i = 0; i < SANDBOX_WORKSPACES_MAX; i++) {
        const struct saved_workspace *given = &task->order->workspaces[i];
        if (strncmp(given->id, id, WORKSPACE_ID_SIZE) == 0 && path && access(path, F_OK) == 0)
            return workspace_image_mount(path, given->key, task->settings->disk_reserve_mb,
                                         ret_mount_fd, err);
    }
    return fail(err, -ESTALE, "the sandbox's workspace %s has been deleted", id);
}

static int repeat_grafts(const struct resumption *resumption, const struct launched *launched,
                         struct error *err)
{
    const struct saved_task *task = resumption->task;
    const struct graft_site shell = {launched->guest_pid, launched->fds[LAUNCHED_FD_GUEST],
                                     launched->root_uid};
    _auto_close_ int fd = openat(resumption->image->folder, GRAFTS_NOTE, O_RDONLY | O_CLOEXEC);
    struct shell_graft graft;

    while (fd >= 0 && read(fd, &graft, sizeof graft) == sizeof graft) {
        _auto_close_ int mount_fd = -1;

        if ((*graft.workspace && mount_workspace(task, graft.workspace, &mount_fd, err) < 0) ||
            shell_graft(task->site, task->id, &shell, &graft, mount_fd, err) < 0)
            return err->code;
    }
    return 0;
}

int vm_restore(const struct saved_task *task, struct saved_image *image, struct launched *launched,
               struct error *err)
{
    const bool with_memory = !(task->order->flags & SAVE_DISK_ONLY);
    const struct resumption resumption = {task, image};
    struct snapshot_recipe recipe = {image->manifest.template_root, .size = task->spec->size};
    _auto_free_ char *folder = snapshot_image_folder(recipe.template_root);
    _auto_close_ int line = -1;

    /* QEMU comes with CRIU, in a tree that the operator may have deleted for a newer one. */
    if (vm_accel_parse(task->settings->vm_accel, &recipe.accel, err) < 0 ||
        criu_install(task, err) < 0)
        return err->code;
    struct shell_order order = {
        .id = task->id,
        .plan = snapshot_plan(&recipe, with_memory ? VM_RESUME : VM_REBOOT),
        .snapshot = folder, /* for the template's image, which is all that it needs */
        .template_root = recipe.template_root,
        .fill_disk = fill_disk,
        .files = &resumption,
    };
    if (strcmp(task->id, image->manifest.sandbox_id) != 0)
        slice_copy(slice_of(task->id), order.plan.child_id, sizeof order.plan.child_id);

    if (shell_build(task->site, &order, launched, &line, err) < 0 ||
        (with_memory && repeat_grafts(&resumption, launched, err) < 0))
        return err->code;
    return shell_start(line, err);
}
