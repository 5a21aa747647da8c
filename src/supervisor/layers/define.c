/* Makes a stack's folder, which stack.c describes. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"
#include "contract/guest.h"
#include "supervisor/layers/stack.h"
#include "supervisor/layers/store.h"

struct plan {
    char base[PATH_MAX]; /* a default template's folder, or "" */
    char layers[TEMPLATE_LAYERS_MAX][LAYER_ID_SIZE];
    size_t count;
};

static int add_layer(const struct instance *instance, struct plan *plan, const char *id,
                     struct error *err)
{
    struct layer layer;

    if (layer_find(instance, id, NULL, &layer, err) < 0)
        return err->code;

    /* An overlay passes over this mark on a layer's root. */
    _auto_free_ char *folder = layer_store_path(instance, "layers", id);
    _auto_free_ char *tree = xasprintf("%s/tree", folder);
    if (getxattr(tree, OPAQUE_XATTR, NULL, 0) > 0) {
        plan->base[0] = '\0';
        plan->count = 0;
    }

    /* It also refuses a layer twice, and the upper one hides all of the lower. */
    for (size_t i = 0; i < plan->count; i++)
        if (strcmp(plan->layers[i], id) == 0)
            memmove(plan->layers + i, plan->layers + i + 1, (--plan->count - i) * LAYER_ID_SIZE);

    if (plan->count == TEMPLATE_LAYERS_MAX)
        return fail(err, -E2BIG, "a template can have at most %d layers", TEMPLATE_LAYERS_MAX);
    memcpy(plan->layers[plan->count++], id, LAYER_ID_SIZE);
    return 0;
}

static int add_parent(const struct instance *instance, struct plan *plan, const char *name,
                      struct error *err)
{
    _auto_free_ char *root = stack_locate(instance, name);
    struct stack parent = {0};

    if (!root)
        return fail(err, -ENOENT, "template '%s' not found", name);
    bool layered = stack_is_layered(root);
    if (layered && stack_read(root, &parent, err) < 0)
        return err->code;

    const char *base = layered ? parent.base : root;
    if (base[0])
        slice_copy((struct slice){base, strlen(base) - strlen("/rootfs")}, plan->base, PATH_MAX);
    for (; plan->count < parent.layer_count && plan->count < TEMPLATE_LAYERS_MAX; plan->count++) {
        _auto_free_ char *link = xasprintf("%s/%zu", parent.folder, plan->count);
        if (!layer_link_read(AT_FDCWD, link, plan->layers[plan->count]) || access(link, F_OK) < 0)
            return fail_errno(err, "find the layers of template '%s'", name);
    }
    return 0;
}

static int write_plan(const struct plan *plan, bool transient, int folder, struct error *err)
{
    static const char *const mount_points[] = {"rootfs", "rootfs/dev", "rootfs/proc", "rootfs/sys",
                                               ("rootfs" GUEST_TOOLS)};
    char pin[TEMPLATE_PIN_SIZE];
    int r = 0;

    if (plan->base[0]) {
        if (stack_pin(plan->base, pin, err) < 0)
            return err->code;
        r = symlinkat(plan->base, folder, "base") ?: symlinkat(pin, folder, "pin");
    }
    for (size_t i = 0; r == 0 && i < plan->count; i++) {
        _auto_free_ char *name = xasprintf("%zu", i);
        r = layer_link_make(folder, name, plan->layers[i]);
    }
    for (size_t i = 0; r == 0 && i < ARRAY_SIZE(mount_points); i++)
        r = mkdirat(folder, mount_points[i], 0755);
    if (r == 0 && transient)
        r = mknodat(folder, "transient", S_IFREG | 0600, 0);
    return r < 0 ? fail_errno(err, "store the template") : 0;
}

/* One sync for all its layers, and none if they have had one. */
static int make_durable(const struct instance *instance, const struct plan *plan, int folder,
                        struct error *err)
{
    bool synced = false;

    for (size_t i = 0; i < plan->count; i++) {
        _auto_free_ char *layer = layer_store_path(instance, "layers", plan->layers[i]);
        _auto_free_ char *mark = xasprintf("%s/unsynced", layer);

        if (faccessat(AT_FDCWD, mark, F_OK, AT_SYMLINK_NOFOLLOW) < 0)
            continue;
        if (!synced && syncfs(folder) < 0)
            return fail_errno(err, "write the layers to disk");
        synced = true;
        unlink(mark);
    }
    return (synced ? syncfs(folder) : fsync(folder)) < 0 ? fail_errno(err, "store the template")
                                                         : 0;
}

int stack_define(const struct instance *instance, const char *name,
                 const struct template_definition *definition, struct error *err)
{
    _auto_free_ char *path = layer_store_path(instance, "templates", name);
    _auto_free_ char *namesake = stack_locate(instance, name);
    _auto_free_ struct plan *plan = xcalloc(1, sizeof *plan);
    _auto_draft_ struct draft draft = NO_DRAFT;
    _auto_close_ int lock = -1;

    if (!layer_name_is_valid(name) || !memchr(definition->parent, 0, sizeof definition->parent))
        return fail(err, -EINVAL, "the name of the template is malformed");
    if (namesake)
        return fail(err, -EEXIST, "template '%s' exists already", name);
    if (definition->layer_count > TEMPLATE_LAYERS_MAX)
        return fail(err, -E2BIG, "a template can have at most %d layers", TEMPLATE_LAYERS_MAX);
    if (!definition->parent[0] && definition->layer_count == 0)
        return fail(err, -EINVAL, "the template would have no files");

    if (layer_store_lock(instance, LOCK_SH, &lock, err) < 0 ||
        (definition->parent[0] && add_parent(instance, plan, definition->parent, err) < 0))
        return err->code;
    for (size_t i = 0; i < definition->layer_count; i++)
        if (add_layer(instance, plan, definition->layers[i], err) < 0)
            return err->code;

    if (draft_open(instance, &draft, err) < 0 ||
        write_plan(plan, definition->transient, draft.fd, err) < 0 ||
        (!definition->transient && make_durable(instance, plan, draft.fd, err) < 0))
        return err->code;
    if (renameat2(AT_FDCWD, draft.path, AT_FDCWD, path, RENAME_NOREPLACE) < 0)
        return fail_errno(err, "store template '%s'", name);
    return definition->transient ? 0 : file_sync_parent(path, err);
}
