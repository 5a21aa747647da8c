/* A stack's folder holds:
 *
 *   0, 1, ...   links to its layers, the lowest first; short, as mount options must fit a page
 *   base, pin   a link to the default template's folder, and one whose text identifies its bytes
 *   rootfs/     the top layer: mount points, which hide whatever an image has in their place
 *   transient   marks a build's step
 *   warm        the operator's trust, with the modules to import */
#include "supervisor/layers/stack.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/random.h"
#include "supervisor/layers/store.h"

#define MODULES_MAX 4096

static bool has_mark(const char *root, const char *name)
{
    _auto_free_ char *path = xasprintf("%s/../%s", root, name);
    return faccessat(AT_FDCWD, path, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

char *stack_locate(const struct instance *instance, const char *name)
{
    if (!layer_name_is_valid(name))
        return NULL;

    _auto_free_ char *link = xasprintf("%s/templates/%s", instance->run, name);
    _auto_free_ char *stacked = layer_store_path(instance, "templates", name);
    _auto_free_ char *folder = realpath(link, NULL) ?: realpath(stacked, NULL);
    return folder ? xasprintf("%s/rootfs", folder) : NULL;
}

bool stack_is_removed(const struct instance *instance, const char *name)
{
    _auto_free_ char *mark = layer_store_path(instance, "removed", name);
    return access(mark, F_OK) == 0;
}

bool stack_is_layered(const char *root)
{
    return has_mark(root, "0") || has_mark(root, "base");
}

bool stack_is_transient(const char *root)
{
    return has_mark(root, "transient");
}

char *stack_warm_modules(const char *root)
{
    _auto_free_ char *path = xasprintf("%s/../warm", root);
    char modules[MODULES_MAX];
    struct error ignored;

    return file_read_text(AT_FDCWD, path, modules, sizeof modules, &ignored) < 0 ? NULL
                                                                                 : xstrdup(modules);
}

/* The name covers the recipe. The time tells apart two builds of one recipe. */
int stack_pin(const char *folder, char ret_pin[static TEMPLATE_PIN_SIZE], struct error *err)
{
    _auto_free_ char *description = xasprintf("%s/template.json", folder);
    struct stat file;

    if (stat(description, &file) < 0)
        return fail_errno(err, "find the default template %s", basename(folder));
    (void)snprintf(ret_pin, TEMPLATE_PIN_SIZE, "%s@%lld", basename(folder),
                   (long long)file.st_mtime);
    return 0;
}

static int read_base(int folder, struct stack *stack, struct error *err)
{
    char base[PATH_MAX - sizeof "/rootfs"], pinned[TEMPLATE_PIN_SIZE], found[TEMPLATE_PIN_SIZE];

    if (!link_read(folder, "base", base, sizeof base))
        return errno == ENOENT ? 0 : fail_errno(err, "read the template");
    if (!link_read(folder, "pin", pinned, sizeof pinned) || stack_pin(base, found, err) < 0 ||
        strcmp(pinned, found) != 0)
        return fail(err, -ESTALE,
                    "the template was built on %s, which has since been deleted from the cache; "
                    "build the template again",
                    basename(base));
    (void)snprintf(stack->base, sizeof stack->base, "%s/rootfs", base);
    return 0;
}

int stack_read(const char *root, struct stack *ret_stack, struct error *err)
{
    *ret_stack = (struct stack){0};
    slice_copy((struct slice){root, strlen(root) - strlen("/rootfs")}, ret_stack->folder,
               sizeof ret_stack->folder);

    _auto_close_ int folder = open(ret_stack->folder, O_PATH | O_CLOEXEC);
    if (folder < 0)
        return fail_errno(err, "read the template");
    for (;; ret_stack->layer_count++) {
        _auto_free_ char *link = xasprintf("%zu", ret_stack->layer_count);
        if (faccessat(folder, link, F_OK, AT_SYMLINK_NOFOLLOW) < 0)
            return errno == ENOENT ? read_base(folder, ret_stack, err)
                                   : fail_errno(err, "read the template");
    }
}

char *stack_lower_dirs(const struct stack *stack, const char *base)
{
    struct buffer dirs = BUFFER(2 * (size_t)PATH_MAX);

    buffer_append(&dirs, SLICE("rootfs"));
    for (size_t i = stack->layer_count; i-- > 0;)
        buffer_printf(&dirs, ":%zu", i);
    if (stack->base[0])
        buffer_printf(&dirs, ":%s", base);
    return dirs.data;
}

int stack_reveal(const char *root, struct error *err)
{
    struct stack stack;

    if (!stack_is_layered(root))
        return 0;
    if (stack_read(root, &stack, err) < 0 || instance_unshare_mounts(err) < 0)
        return err->code;

    _auto_free_ char *dirs = stack_lower_dirs(&stack, "base/rootfs");
    _auto_free_ char *options = xasprintf("lowerdir=%s,metacopy=off,xino=auto", dirs);
    _auto_close_ int here = open(".", O_PATH | O_CLOEXEC);
    if (here < 0 || chdir(stack.folder) < 0 ||
        mount("overlay", "rootfs", "overlay", MS_RDONLY | MS_NOSUID | MS_NODEV, options) < 0 ||
        fchdir(here) < 0)
        return fail_errno(err, "mount the template's layers");
    return 0;
}

int stack_trust(const struct instance *instance, const char *name, const char *modules,
                struct error *err)
{
    static const char allowed[] = RANDOM_ALPHANUMERIC "ABCDEFGHIJKLMNOPQRSTUVWXYZ_.,";
    _auto_free_ char *root = stack_locate(instance, name);

    if (!root || !stack_is_layered(root))
        return fail(err, -ENOENT, "there is no built template '%s' on this host", name);
    if (modules && modules[strspn(modules, allowed)] != '\0')
        return fail(err, -EINVAL, "'%s' is not a list of modules, such as a,b.c", modules);

    _auto_free_ char *mark = xasprintf("%s/../warm", root);
    if (modules)
        return file_replace(mark, slice_of(modules), 0600, true, err);
    if (unlink(mark) < 0 && errno != ENOENT)
        return fail_errno(err, "delete %s", mark);
    return file_sync_parent(mark, err);
}

int stack_remove(const struct instance *instance, const char *name, struct error *err)
{
    _auto_free_ char *folder = layer_store_path(instance, "templates", name);
    _auto_free_ char *mark = layer_store_path(instance, "removed", name);

    if (!layer_name_is_valid(name) || access(folder, F_OK) < 0)
        return 0;
    return mknod(mark, S_IFREG | 0600, 0) < 0 && errno != EEXIST
               ? fail_errno(err, "remove template %s", name)
               : 0;
}

void stacks_discard_removed(const struct instance *instance,
                            bool (*is_in_use)(const char *name, void *context), void *context)
{
    _auto_free_ char *path = layer_store_path(instance, "removed", "");
    _auto_closedir_ DIR *marks = opendir(path);

    for (const char *name; marks && (name = directory_next(marks));) {
        _auto_free_ char *folder = layer_store_path(instance, "templates", name);
        if (is_in_use(name, context))
            continue;
        layer_store_discard(instance, folder);
        unlinkat(dirfd(marks), name, 0);
    }
}
