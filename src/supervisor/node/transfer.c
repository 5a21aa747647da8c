/* The requests of supervisor_client/transfer.h. Each runs in a worker, and parses nothing of what
 * it moves. */
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "contract/transfer.h"
#include "supervisor/layers/export.h"
#include "supervisor/layers/stack.h"
#include "supervisor/layers/store.h"
#include "supervisor/microvm/snapshot.h"
#include "supervisor/saved/image.h"
#include "supervisor/state.h"
#include "supervisor/storage/workspace.h"

/* What a sandbox lies on. A default template is a stack of no layers on itself, and so is a disk
 * that was made here for VMs. */
struct ground {
    struct stack stack;
    bool is_vm_disk;
};

static int read_ground(const struct instance *instance, const struct supervisor_request *request,
                       struct ground *ground, struct error *err)
{
    const char *name = request->spec.template_name;
    _auto_free_ char *root = saved_image_root(instance, request->saved.id);

    /* One that is marked can vanish at any time, so nothing new may come to lie on it. */
    if (!root && (root = stack_locate(instance, name)) && stack_is_removed(instance, name))
        return fail(err, -ENOENT, "template '%s' is being removed", name);
    if (!root || access(root, F_OK) < 0)
        return fail(err, -ENOENT, "template '%s' not found", name);

    _auto_free_ char *store = snapshot_store(root);
    ground->is_vm_disk = request->spec.isolation == ISOLATION_MICROVM && access(store, F_OK) == 0;
    if (stack_is_layered(root) && !ground->is_vm_disk)
        return stack_read(root, &ground->stack, err);
    slice_copy(slice_of(ground->is_vm_disk ? store : root), ground->stack.base, PATH_MAX);
    return 0;
}

/* Nodes that start together finish a build in the same second, so the pin alone will not do. */
static int outline_base(struct stack *stack, struct root_outline *outline, struct error *err)
{
    const char *folder = dirname(stack->base);
    _auto_free_ char *description = xasprintf("%s/template.json", folder);
    char pin[TEMPLATE_PIN_SIZE];
    struct stat file;

    if (stack_pin(folder, pin, err) < 0)
        return err->code;
    if (stat(description, &file) < 0 || !strrchr(pin, '-'))
        return fail(err, -ENOENT, "the default template %s cannot be identified", pin);
    slice_copy((struct slice){pin, (size_t)(strrchr(pin, '-') - pin)}, outline->base,
               sizeof outline->base);
    (void)snprintf(outline->base_identity, sizeof outline->base_identity, "%s.%09ld.%ju", pin,
                   file.st_mtim.tv_nsec, (uintmax_t)file.st_ino);
    return 0;
}

static int outline_vm_disk(struct stack *stack, struct root_outline *outline, struct error *err)
{
    _auto_free_ char *path = xasprintf("%s/" SNAPSHOT_ROOT_IMAGE, stack->base);
    const bool is_default = !stack_is_layered(stack->base);
    struct slice name = slice_of(basename(dirname(stack->base)));
    struct stat file;

    if (lstat(path, &file) < 0)
        return fail_errno(err, "find the template's disk for VMs");
    if (is_default && strrchr(name.ptr, '-')) /* its folder is NAME-RECIPE */
        name.len = (size_t)(strrchr(name.ptr, '-') - name.ptr);
    slice_copy(name, outline->base, sizeof outline->base);
    (void)snprintf(outline->base_identity, sizeof outline->base_identity, "%s/vm@%lld.%09ld.%ju",
                   outline->base, (long long)file.st_mtime, file.st_mtim.tv_nsec,
                   (uintmax_t)file.st_ino);
    return 0;
}

static int outline_root(const struct instance *instance, struct errand *errand, struct error *err)
{
    _auto_free_ struct root_outline *outline = xcalloc(1, sizeof *outline);
    struct ground ground = {0};
    struct stack *stack = &ground.stack;

    if (read_ground(instance, errand->request, &ground, err) < 0 ||
        (*stack->base &&
         (ground.is_vm_disk ? outline_vm_disk : outline_base)(stack, outline, err) < 0))
        return err->code;
    if (*stack->folder)
        slice_copy(slice_of(basename(stack->folder)), outline->name, sizeof outline->name);
    for (size_t i = 0; i < stack->layer_count && i < TEMPLATE_LAYERS_MAX; i++) {
        _auto_free_ char *link = xasprintf("%s/%zu", stack->folder, i);
        if (!layer_link_read(AT_FDCWD, link, outline->layers[outline->layer_count++]))
            return fail_errno(err, "read the template");
    }

    errand->result_fd = memfd_create("outline", MFD_CLOEXEC);
    int r = fd_write_all(errand->result_fd, (struct slice){(char *)outline, sizeof *outline},
                         NO_DEADLINE);
    return r < 0 ? fail_code(err, r, "write the outline") : 0;
}

static int export_root(const struct instance *instance, struct errand *errand, struct error *err)
{
    const char *id = errand->request->layer.id;
    _auto_free_ char *folder = layer_store_path(instance, "layers", id);
    struct ground ground = {0};

    if (*id && !layer_id_is_valid(id))
        return fail(err, -EINVAL, "the id of the layer is malformed");
    if (read_ground(instance, errand->request, &ground, err) < 0)
        return err->code;

    _auto_free_ char *path = *id ? xasprintf("%s/tree", folder) : xstrdup(ground.stack.base);
    _auto_close_ int tree = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    errand->result_fd = open(instance->data, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (tree < 0 || errand->result_fd < 0)
        return fail_errno(err, "export a layer");

    const char *only = ground.is_vm_disk && !*id ? SNAPSHOT_ROOT_IMAGE : NULL;
    return layer_export(&(struct export_source){tree, tree, .only = only}, errand->result_fd, err);
}

static struct voucher voucher_for_state(const struct instance *instance,
                                        const struct supervisor_request *request)
{
    return (struct voucher){instance, "state", request->saved.id, request->layer.id};
}

static int export_state(const struct instance *instance, struct errand *errand, struct error *err)
{
    const struct voucher voucher = voucher_for_state(instance, errand->request);

    if (saved_image_export(instance, voucher.name, &errand->result_fd, err) < 0)
        return err->code;
    return errand->request->enabled
               ? voucher_make(&voucher, errand->result_fd, errand->reply.layer.id, err)
               : 0;
}

static int import_state(const struct supervisor *supervisor, const struct errand *errand,
                        struct error *err)
{
    const struct instance *instance = supervisor->site.instance;
    const char *name = errand->request->spec.template_name;
    _auto_free_ char *root = stack_locate(instance, name);
    const struct voucher voucher = voucher_for_state(instance, errand->request);

    if (!root)
        return fail(err, -ENOENT, "template '%s' not found", name);
    return saved_image_import(instance, voucher.name, root, errand->fd, &voucher,
                              supervisor->settings->disk_reserve_mb, err);
}

static int move_workspace(const struct supervisor *supervisor, struct errand *errand,
                          struct error *err)
{
    const struct supervisor_request *request = errand->request;
    const int64_t reserve_mb = supervisor->settings->disk_reserve_mb;
    _auto_free_ char *path = workspace_image_path(supervisor->site.instance, request->workspace.id);
    const struct voucher voucher = {supervisor->site.instance, "workspace", request->workspace.id,
                                    request->layer.id};

    if (!path)
        return fail(err, -EINVAL, "the id of the workspace is malformed");
    switch (request->kind) {
    case REQUEST_WORKSPACE_EXPORT:
        if (workspace_image_export(path, request->path, reserve_mb, errand->reply.pin,
                                   &errand->result_fd, err) < 0)
            return err->code;
        return errand->result_fd < 0
                   ? 0
                   : voucher_make(&voucher, errand->result_fd, errand->reply.layer.id, err);
    case REQUEST_WORKSPACE_IMPORT:
        return workspace_image_import(path, errand->fd, &voucher, reserve_mb, errand->reply.pin,
                                      err);
    default:
        return workspace_image_withdraw(path, request->path, err);
    }
}

int transfer_errand_run(const struct supervisor *supervisor, struct errand *errand,
                        struct error *err)
{
    const struct instance *instance = supervisor->site.instance;

    if (!instance->has_object_store)
        return fail(err, -EPERM, "the server was started without --object-store");
    switch (errand->request->kind) {
    case REQUEST_ROOT_OUTLINE:
        return outline_root(instance, errand, err);
    case REQUEST_ROOT_EXPORT:
        return export_root(instance, errand, err);
    case REQUEST_SAVED_EXPORT:
        return export_state(instance, errand, err);
    case REQUEST_SAVED_IMPORT:
        return import_state(supervisor, errand, err);
    default:
        return move_workspace(supervisor, errand, err);
    }
}
