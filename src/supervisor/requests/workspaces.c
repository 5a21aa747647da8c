/* The requests about workspaces and mounts. Each runs in a worker, which answers by itself. */
#include <errno.h>
#include <string.h>

#include "base/fd.h"
#include "supervisor/microvm/grafts.h"
#include "supervisor/namespace/graft.h"
#include "supervisor/state.h"
#include "supervisor/storage/workspace.h"

static int check_size(uint32_t size_mb, struct error *err)
{
    if (size_mb < WORKSPACE_MIN_MB || size_mb > WORKSPACE_MAX_MB)
        return fail(err, -EINVAL, "a workspace can have %d to %u MB", WORKSPACE_MIN_MB,
                    WORKSPACE_MAX_MB);
    return 0;
}

static struct graft_site site_of(const struct errand *errand)
{
    const struct record *record = &errand->sandbox->record;
    return (struct graft_site){record->guest_pid, errand->fd, record->root_uid,
                               errand->request->path};
}

static int graft(const struct supervisor *supervisor, const struct errand *errand, int mount_fd,
                 struct error *err)
{
    const struct supervisor_request *request = errand->request;
    const struct record *record = &errand->sandbox->record;
    const struct graft_site site = site_of(errand);
    struct shell_graft wish = {.read_only = request->workspace.read_only};

    if (record->spec.isolation != ISOLATION_MICROVM)
        return mount_fd < 0
                   ? graft_read_only(&site, err)
                   : graft_workspace(&site, supervisor->site.stage, mount_fd, wish.read_only, err);

    memcpy(wish.path, request->path, sizeof wish.path);
    if (mount_fd >= 0)
        memcpy(wish.workspace, request->workspace.id, sizeof wish.workspace);
    return vm_graft(&supervisor->site, record->status.id, &site, &wish, mount_fd, err);
}

int workspace_errand_run(const struct supervisor *supervisor, struct errand *errand,
                         struct error *err)
{
    const struct workspace_order *order = &errand->request->workspace;
    const int64_t reserve_mb = supervisor->settings->disk_reserve_mb;
    _auto_free_ char *image = workspace_image_path(supervisor->site.instance, order->id);
    _auto_free_ char *target = workspace_image_path(supervisor->site.instance, order->target_id);
    _auto_close_ int mount_fd = -1;

    if (errand->request->kind == REQUEST_READ_ONLY)
        return graft(supervisor, errand, -1, err);
    if (!image || (errand->request->kind == REQUEST_WORKSPACE_COPY && !target))
        return fail(err, -EINVAL, "the id of the workspace is malformed");

    switch (errand->request->kind) {
    case REQUEST_WORKSPACE_CREATE:
        return check_size(order->size_mb, err)
                   ?: workspace_image_create(image, order->size_mb, order->key, reserve_mb, err);
    case REQUEST_WORKSPACE_GROW:
        return check_size(order->size_mb, err)
                   ?: workspace_image_grow(image, order->size_mb, reserve_mb, err);
    case REQUEST_WORKSPACE_COPY:
        return workspace_image_copy(image, target, reserve_mb, err);
    case REQUEST_WORKSPACE_DELETE:
        return workspace_image_delete(image, err);
    default:
        return workspace_image_mount(image, order->key, reserve_mb, &mount_fd, err)
                   ?: graft(supervisor, errand, mount_fd, err);
    }
}
