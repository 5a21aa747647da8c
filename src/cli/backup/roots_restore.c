/* Templates and saved states name what they lie on by its path, so each is told the new one. */
#include "cli/backup/roots.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/subprocess.h"
#include "supervisor/layers/stack.h"
#include "supervisor/layers/store.h"
#include "supervisor/saved/image.h"

struct restoring {
    const struct instance *instance;
    json_t *moved; /* the new folders of built-in templates, by their old ones */
};

struct item {
    const char *name, *file;
    const json_t *entry;
};

typedef int item_action(const struct restoring *restoring, const struct item *item,
                        struct error *err);

static int for_each(const struct restoring *restoring, const char *folder, const json_t *manifest,
                    const char *kind, item_action *action, struct error *err)
{
    const char *name;
    json_t *entry;

    json_object_foreach (json_field(manifest, kind), name, entry) {
        _auto_free_ char *file = roots_file(folder, kind, name);

        if (!layer_name_is_valid(name))
            return fail(err, -EUCLEAN, "%s/" BACKUP_MANIFEST " is damaged", folder);
        if (action(restoring, &(struct item){name, file, entry}, err) < 0)
            return err->code;
    }
    return 0;
}

static int check(const struct restoring *restoring, const struct item *item, struct error *err)
{
    (void)restoring;
    return backup_check_file(item->file, json_field(item->entry, "checksum"), err);
}

int roots_check(const char *folder, const json_t *manifest, struct error *err)
{
    static const char *const kinds[] = ROOT_KINDS;

    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
        if (for_each(NULL, folder, manifest, kinds[i], check, err) < 0)
            return err->code;
    return 0;
}

static const char *text_of(const struct item *item, const char *key)
{
    return json_string_value(json_field(item->entry, key)) ?: "";
}

static int unpack(const struct item *item, const char *tree, struct error *err)
{
    const char *argv[] = {"tar", "--extract", TAR_OPTIONS, "--warning=no-timestamp",
                          "-f",  item->file,  "-C",        tree,
                          NULL};

    if (directory_make(tree, 0700, err) < 0 || subprocess_run(argv, -1, err) < 0)
        return fail_context(err, "%s", item->file);
    return 0;
}

/* Beside the layers, and not in the cache, where this host may have its own build of the recipe. */
static int restore_built_in(const struct restoring *restoring, const struct item *item,
                            struct error *err)
{
    const char *old = text_of(item, "folder");
    char pin[TEMPLATE_PIN_SIZE];

    /* One that an earlier restore brought would go with that data folder. */
    if (!strstr(old, "/" STORE_PATH "/") && stack_pin(old, pin, err) == 0 &&
        strcmp(pin, text_of(item, "pin")) == 0)
        return 0;

    _auto_free_ char *name = xasprintf("%s/%s", item->name, basename(old));
    _auto_free_ char *folder = layer_store_path(restoring->instance, "built-in", name);
    json_object_set_new(restoring->moved, old, json_string(folder));
    return unpack(item, folder, err);
}

static const char *moved_base(const struct restoring *restoring, const struct item *item)
{
    return json_string_value(json_field(restoring->moved, text_of(item, "folder")));
}

static int restore_layer(const struct restoring *restoring, const struct item *item,
                         struct error *err)
{
    _auto_free_ char *folder = layer_store_path(restoring->instance, "layers", item->name);
    _auto_free_ char *tree = xasprintf("%s/tree", folder);
    _auto_free_ char *holders = xasprintf("%s/holders", folder);
    _auto_free_ char *link = xasprintf("%s/bytes", folder);
    _auto_free_ char *bytes =
        xasprintf("%lld", json_integer_value(json_field(item->entry, "bytes")));
    json_t *holder;
    size_t i;

    if (unpack(item, tree, err) < 0 || directory_make(holders, 0700, err) < 0)
        return err->code;
    json_array_foreach (json_field(item->entry, "holders"), i, holder) {
        const char *team = json_string_value(holder) ?: "";

        if (layer_name_is_valid(team) &&
            layer_add_holder(restoring->instance, item->name, team, err) < 0)
            return err->code;
    }
    return symlink(bytes, link) < 0 ? fail_errno(err, "create %s", link) : 0;
}

static int restore_template(const struct restoring *restoring, const struct item *item,
                            struct error *err)
{
    _auto_free_ char *folder = layer_store_path(restoring->instance, "templates", item->name);
    _auto_free_ char *link = xasprintf("%s/base", folder);
    const char *base = moved_base(restoring, item);

    if (unpack(item, folder, err) < 0)
        return err->code;
    return base && (unlink(link) < 0 || symlink(base, link) < 0)
               ? fail_errno(err, "replace %s", link)
               : 0;
}

static char *root_of_state(const struct restoring *restoring, const struct item *item)
{
    const char *template = text_of(item, "template");
    const char *base = moved_base(restoring, item) ?: text_of(item, "folder");
    _auto_free_ char *folder =
        *template ? layer_store_path(restoring->instance, "templates", template) : xstrdup(base);

    return *folder ? xasprintf("%s/rootfs", folder) : take_ptr(&folder);
}

static int restore_state(const struct restoring *restoring, const struct item *item,
                         struct error *err)
{
    _auto_free_ char *root = root_of_state(restoring, item);
    _auto_close_ int fd = open(item->file, O_RDONLY | O_CLOEXEC);

    if (fd < 0)
        return fail_errno(err, "open %s", item->file);
    return saved_image_import(restoring->instance, item->name, root, fd, NULL, 0, err);
}

int roots_restore(const struct instance *instance, const char *folder, const json_t *manifest,
                  struct error *err)
{
    _auto_free_ char *states = xasprintf("%s/saved", instance->data);
    _auto_json_ json_t *moved = json_object();
    const struct restoring restoring = {instance, moved};

    if (layer_store_open(instance, "", err) < 0 || directory_make(states, 0700, err) < 0 ||
        for_each(&restoring, folder, manifest, KIND_BUILT_IN, restore_built_in, err) < 0 ||
        for_each(&restoring, folder, manifest, KIND_LAYERS, restore_layer, err) < 0 ||
        for_each(&restoring, folder, manifest, KIND_TEMPLATES, restore_template, err) < 0 ||
        for_each(&restoring, folder, manifest, KIND_SAVED, restore_state, err) < 0)
        return err->code;

    _auto_close_ int fd = open(states, O_RDONLY | O_CLOEXEC);
    return fd < 0 || syncfs(fd) < 0 ? fail_errno(err, "write %s", instance->data) : 0;
}
