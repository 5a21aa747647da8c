/* The requests about layers that can block. Each runs in a worker. */
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <sys/pidfd.h>
#include <unistd.h>

#include "base/beneath.h"
#include "base/clock.h"
#include "base/fd.h"
#include "contract/vm_call.h"
#include "supervisor/layers/intake.h"
#include "supervisor/layers/stack.h"
#include "supervisor/namespace/rootfs.h"
#include "supervisor/state.h"
#include "supervisor/storage/disk.h"

#define FILE_TIME_LAG_MS 20 /* files take their time from a coarse clock */

/* The host never reads a VM's disk, so the VM writes the stream, which is as suspect as any. */
static int capture_vm(const struct instance *instance, const struct intake *intake,
                      struct errand *errand, struct error *err)
{
    const char *id = errand->sandbox->record.status.id;
    const struct vm_call export = {VM_CALL_EXPORT}, outcome = {VM_CALL_EXPORT_OUTCOME};
    _auto_close_ int tar = -1;

    if (vm_call(instance, id, &export, deadline_in(VM_PATIENCE_MS), &tar, err) < 0)
        return err->code;
    fd_set_nonblocking(tar, false);
    return intake_stream(intake, tar, "", &errand->reply.layer, err)
               ?: vm_call(instance, id, &outcome, deadline_in(VM_PATIENCE_MS), NULL, err);
}

static int capture(const struct supervisor *supervisor, const struct intake *intake,
                   struct errand *errand, struct error *err)
{
    const struct record *record = &errand->sandbox->record;
    _auto_free_ char *image = site_disk_path(&supervisor->site, record->status.id);
    _auto_free_ char *root = xasprintf("/proc/%d/root", record->guest_pid);
    _auto_close_ int disk = -1;

    if (record->spec.isolation != ISOLATION_NAMESPACE)
        return capture_vm(supervisor->site.instance, intake, errand, err);
    if (disk_reopen(image, &disk, err) < 0)
        return err->code;

    /* If the guest still lives afterwards, the pid was its own. */
    _auto_close_ int upper = open_folder_beneath(disk, ROOTFS_UPPER, RESOLVE_NO_SYMLINKS);
    _auto_close_ int merged = open(root, O_PATH | O_CLOEXEC);
    if (upper < 0 || merged < 0 || pidfd_send_signal(errand->fd, 0, NULL, 0) < 0)
        return fail_errno(err, "open the sandbox's files");
    if (intake_sandbox(intake, &(struct export_source){upper, merged, record->root_uid},
                       &errand->reply.layer, err) < 0)
        return err->code;
    /* Its disk may then have been emptied under the export. */
    return pidfd_send_signal(errand->fd, 0, NULL, 0) < 0
               ? fail(err, -ESRCH, "the sandbox has ended")
               : 0;
}

static int define(const struct instance *instance, const struct errand *errand, struct error *err)
{
    _auto_free_ struct template_definition *definition = xcalloc(1, sizeof *definition);

    if (pread(errand->fd, definition, sizeof *definition, 0) != sizeof *definition)
        return fail(err, -EBADMSG, "the definition of the template is malformed");
    return stack_define(instance, errand->request->spec.template_name, definition, err);
}

static int pin(const struct instance *instance, struct errand *errand, struct error *err)
{
    const char *name = errand->request->spec.template_name;
    _auto_free_ char *root = stack_locate(instance, name);

    if (!root)
        return fail(err, -ENOENT, "template '%s' not found", name);
    return stack_pin(dirname(root), errand->reply.pin, err);
}

int layer_errand_run(const struct supervisor *supervisor, struct errand *errand, struct error *err)
{
    const struct instance *instance = supervisor->site.instance;
    const struct supervisor_request *request = errand->request;
    const struct layer_order *order = &request->layer;
    struct layer *result = &errand->reply.layer;
    _auto_free_ char *empty = xasprintf("%s/empty", supervisor->site.stage);
    const int64_t now = clock_unix_ms(), busy_ms = clock_now_ms() - order->busy_since_ms;
    const struct intake intake = {
        .instance = instance,
        .boot_id = supervisor->boot_id,
        .empty_folder = empty,
        .limits = {(uint64_t)supervisor->settings->max_layer_mb * MIB,
                   (uint64_t)supervisor->settings->disk_reserve_mb * MIB},
        .holder = {order->holder, order->quota_mb, now - busy_ms - FILE_TIME_LAG_MS},
    };

    if (request->kind == REQUEST_TEMPLATE_DEFINE)
        return define(instance, errand, err);
    if (request->kind == REQUEST_TEMPLATE_PIN)
        return pin(instance, errand, err);
    if (request->kind == REQUEST_LAYERS_COLLECT)
        return layers_collect(instance,
                              &(struct holder){.busy_since_unix_ms = now - request->timeout_ms},
                              &result->bytes, err);
    if (!layer_name_is_valid(order->holder) || (order->id[0] && !layer_id_is_valid(order->id)))
        return fail(err, -EINVAL, "the id of the layer or of its holder is malformed");

    switch (request->kind) {
    case REQUEST_LAYER_FIND:
        return layer_find(instance, order->id, order->holder, result, err);
    case REQUEST_LAYER_CAPTURE:
        return capture(supervisor, &intake, errand, err);
    default:
        return errand->fd < 0 ? fail(err, -EBADF, "the request came without a stream")
                              : intake_stream(&intake, errand->fd, order->id, result, err);
    }
}
