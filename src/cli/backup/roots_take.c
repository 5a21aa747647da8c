/* Saved states first, because a resume soon deletes one; then the templates, and their layers. */
#include "cli/backup/roots.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/subprocess.h"
#include "supervisor/layers/stack.h"
#include "supervisor/layers/store.h"
#include "supervisor/saved/image.h"
#include "supervisor/storage/held.h"

struct taking {
    const struct instance *instance;
    const char *folder;
    const struct backup_choices *choices;
    json_t *manifest;
};

char *roots_file(const char *folder, const char *kind, const char *name)
{
    return xasprintf("%s/%s/%s.%s", folder, kind, name, strcmp(kind, KIND_SAVED) ? "tar" : "img");
}

/* Syncs the file, and lists it with `entry` and its checksum. */
static int enter(const struct taking *taking, const char *kind, const char *name, json_t *entry,
                 int fd, struct error *err)
{
    _auto_free_ char *path = roots_file(taking->folder, kind, name);
    json_t *digest = NULL;

    if (fsync(fd) < 0)
        return fail_errno(err, "write %s", path);
    if (file_sync_parent(path, err) < 0 || backup_digest(path, &digest, err) < 0)
        return err->code;
    json_object_set_new(entry, "checksum", digest);
    return json_object_set(json_field(taking->manifest, kind), name, entry);
}

/* An archive's size is not known ahead, so tar is stopped where the reserve begins. */
static int run_tar(const char *tree, const char *path, rlim_t room, struct error *err)
{
    struct rlimit usual;

    getrlimit(RLIMIT_FSIZE, &usual);
    if (room < usual.rlim_cur)
        setrlimit(RLIMIT_FSIZE, &(struct rlimit){room, usual.rlim_max});
    int r = subprocess_run((const char *[]){"tar", "--create", "--format=posix", "--sparse",
                                            TAR_OPTIONS, "-f", path, "-C", tree, ".", NULL},
                           -1, err);
    setrlimit(RLIMIT_FSIZE, &usual);
    return r;
}

static int save_tree(const struct taking *taking, const char *kind, const char *name,
                     const char *tree, json_t *entry, struct error *err)
{
    _auto_free_ char *path = roots_file(taking->folder, kind, name);
    _auto_close_ int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    rlim_t reserve = (rlim_t)taking->choices->reserve_mb * MIB;
    struct statvfs disk;

    if (fd < 0 || fstatvfs(fd, &disk) < 0)
        return fail_errno(err, "create %s", path);
    rlim_t available = disk.f_bavail * disk.f_frsize;
    rlim_t room = available > reserve ? available - reserve : 0;

    if (run_tar(tree, path, room, err) == 0)
        return enter(taking, kind, name, entry, fd, err);
    if ((rlim_t)lseek(fd, 0, SEEK_END) >= room)
        fail(err, -ENOSPC, "the backup's disk would be left with less than --disk-reserve-mb");
    unlink(path);
    return fail_context(err, "%s", tree);
}

/* Numbered, since two builds of one recipe have the same name. */
static int save_built_in(const struct taking *taking, const char *folder, struct error *err)
{
    json_t *listed = json_field(taking->manifest, KIND_BUILT_IN), *other;
    char pin[TEMPLATE_PIN_SIZE];
    const char *name;

    json_object_foreach (listed, name, other)
        if (slice_is(json_slice(json_field(other, "folder")), folder))
            return 0;
    if (taking->choices->no_built_in || stack_pin(folder, pin, err) < 0)
        return 0; /* what lies on a deleted one cannot start here either */

    _auto_free_ char *number = xasprintf("%zu", json_object_size(listed));
    _auto_json_ json_t *entry = json_pack("{ss ss}", "folder", folder, "pin", pin);
    return save_tree(taking, KIND_BUILT_IN, number, folder, entry, err);
}

/* Says what the state lies on: a template by its name, or a built-in one by its folder. */
static json_t *describe_state(const struct instance *instance, const char *id)
{
    _auto_free_ char *root = saved_image_root(instance, id);

    if (!root)
        return json_object();
    return stack_is_layered(root) ? json_pack("{ss}", "template", basename(dirname(root)))
                                  : json_pack("{ss}", "folder", dirname(root));
}

static int save_state(const struct taking *taking, const char *file_name, struct error *err)
{
    _auto_free_ char *id = slice_dup((struct slice){file_name, strcspn(file_name, ".")});
    _auto_free_ char *path = roots_file(taking->folder, KIND_SAVED, id);
    _auto_json_ json_t *entry = describe_state(taking->instance, id);
    _auto_close_ int source = -1;

    int r = saved_image_export(taking->instance, id, &source, err);
    if (r < 0)
        return r == -ENOENT || r == -EINVAL ? 0 : r;
    _auto_close_ int fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return fail_errno(err, "create %s", path);
    if (image_take_copy(source, NULL, fd, taking->choices->reserve_mb, err) < 0)
        return fail_context(err, "%s", path);
    return enter(taking, KIND_SAVED, id, entry, fd, err);
}

static int save_layer(const struct taking *taking, const char *id, struct error *err)
{
    if (json_field(json_field(taking->manifest, KIND_LAYERS), id))
        return 0;

    _auto_free_ char *folder = layer_store_path(taking->instance, "layers", id);
    _auto_free_ char *tree = xasprintf("%s/tree", folder);
    _auto_free_ char *proofs = xasprintf("%s/holders", folder);
    _auto_closedir_ DIR *holders = opendir(proofs);
    struct layer layer;

    if (layer_find(taking->instance, id, NULL, &layer, err) < 0)
        return err->code;
    _auto_json_ json_t *entry = json_pack("{sI s[]}", "bytes", (json_int_t)layer.bytes, "holders");
    for (const char *holder; (holder = directory_next(holders));)
        json_array_append_new(json_field(entry, "holders"), json_string(holder));
    return save_tree(taking, KIND_LAYERS, id, tree, entry, err);
}

static int save_template(const struct taking *taking, const char *name, struct error *err)
{
    _auto_free_ char *folder = layer_store_path(taking->instance, "templates", name);
    _auto_free_ char *root = xasprintf("%s/rootfs", folder);
    _auto_close_ int fd = open(folder, O_PATH | O_CLOEXEC);
    _auto_json_ json_t *entry = json_object();
    char base[PATH_MAX], id[LAYER_ID_SIZE];

    if (stack_is_transient(root))
        return 0;
    if (link_read(fd, "base", base, sizeof base))
        json_object_set_new(entry, "folder", json_string(base));
    for (size_t i = 0;; i++) {
        _auto_free_ char *link = xasprintf("%zu", i);
        if (!layer_link_read(fd, link, id))
            break;
        if (save_layer(taking, id, err) < 0)
            return err->code;
    }

    int r = save_tree(taking, KIND_TEMPLATES, name, folder, entry, err);
    if (r < 0 && access(folder, F_OK) < 0) {
        fprintf(stderr, "areia backup: left out the build %s, which was just deleted\n", name);
        return 0;
    }
    return r;
}

static int save_each(const struct taking *taking, const char *path,
                     int (*save)(const struct taking *, const char *name, struct error *),
                     struct error *err)
{
    _auto_closedir_ DIR *folder = opendir(path);

    if (!folder && errno != ENOENT)
        return fail_errno(err, "open %s", path);
    for (const char *name; (name = directory_next(folder));)
        if (save(taking, name, err) < 0)
            return err->code;
    return folder && errno ? fail_errno(err, "list %s", path) : 0;
}

static int save_bases(const struct taking *taking, const char *kind, struct error *err)
{
    const char *name;
    json_t *entry;

    json_object_foreach (json_field(taking->manifest, kind), name, entry) {
        const char *folder = json_string_value(json_field(entry, "folder"));
        if (folder && save_built_in(taking, folder, err) < 0)
            return err->code;
    }
    return 0;
}

int roots_take(const struct instance *instance, const char *folder,
               const struct backup_choices *choices, json_t *manifest, struct error *err)
{
    static const char *const kinds[] = ROOT_KINDS;
    const struct taking taking = {instance, folder, choices, manifest};
    _auto_free_ char *states = xasprintf("%s/saved", instance->data);
    _auto_free_ char *templates = layer_store_path(instance, "templates", "");

    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
        _auto_free_ char *path = xasprintf("%s/%s", folder, kinds[i]);

        json_object_set_new(manifest, kinds[i], json_object());
        if (directory_make(path, 0700, err) < 0)
            return err->code;
    }
    if (save_each(&taking, states, save_state, err) < 0 ||
        save_each(&taking, templates, save_template, err) < 0)
        return err->code;
    return save_bases(&taking, KIND_SAVED, err) ?: save_bases(&taking, KIND_TEMPLATES, err);
}
