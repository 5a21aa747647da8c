#include "supervisor/layers/store.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/log.h"
#include "base/random.h"
#include "base/subprocess.h"

#define TO_LAYERS "../../layers/"

char *layer_store_path(const struct instance *instance, const char *folder, const char *name)
{
    return xasprintf("%s/" STORE_PATH "/%s/%s", instance->data, folder, name);
}

bool layer_id_is_valid(const char *id)
{
    return random_text_is_valid(id, LAYER_ID_SIZE, RANDOM_HEX);
}

bool layer_name_is_valid(const char *name)
{
    return name[0] != '\0' && name[strspn(name, RANDOM_ALPHANUMERIC "-_")] == '\0';
}

int layer_link_make(int template_fd, const char *name, const char *id)
{
    _auto_free_ char *target = xasprintf(TO_LAYERS "%s/tree", id);
    return symlinkat(target, template_fd, name);
}

bool layer_link_read(int dir_fd, const char *path, char ret_id[static LAYER_ID_SIZE])
{
    char target[128];

    errno = EINVAL;
    return link_read(dir_fd, path, target, sizeof target) &&
           sscanf(target, TO_LAYERS "%64[0-9a-f]", ret_id) == 1;
}

static DIR *open_listing(const struct instance *instance, const char *folder)
{
    _auto_free_ char *path = layer_store_path(instance, folder, "");
    return opendir(path);
}

static char *new_draft_path(const struct instance *instance)
{
    char name[17];

    random_text(name, sizeof name, RANDOM_ALPHANUMERIC);
    return layer_store_path(instance, "drafts", name);
}

void layer_store_discard(const struct instance *instance, const char *path)
{
    _auto_free_ char *rubbish = new_draft_path(instance);

    if (rename(path, rubbish) < 0 && errno != ENOENT)
        log_warning("discard %s: %m", path);
}

int layer_store_open(const struct instance *instance, const char *boot_id, struct error *err)
{
    static const char *const folders[] = {"layers", "templates", "removed", "drafts"};

    for (size_t i = 0; i < ARRAY_SIZE(folders); i++) {
        _auto_free_ char *path = layer_store_path(instance, folders[i], "");
        if (directory_make(path, 0700, err) < 0)
            return err->code;
    }

    _auto_closedir_ DIR *layers = open_listing(instance, "layers");
    for (const char *id; (id = directory_next(layers));) {
        _auto_free_ char *path = layer_store_path(instance, "layers", id);
        _auto_free_ char *mark = xasprintf("%s/unsynced", path);
        char written_in[64];

        if (link_read(AT_FDCWD, mark, written_in, sizeof written_in) &&
            strcmp(written_in, boot_id) != 0)
            layer_store_discard(instance, path);
    }
    return 0;
}

static int lock_folder(const char *path, int operation)
{
    _auto_close_ int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 || flock(fd, operation) < 0 ? -1 : take_fd(&fd);
}

int layer_store_lock(const struct instance *instance, int operation, int *ret_fd, struct error *err)
{
    _auto_free_ char *path = layer_store_path(instance, "layers", "");

    *ret_fd = lock_folder(path, operation);
    return *ret_fd < 0 ? fail_errno(err, "lock the layer store") : 0;
}

static void delete_tree(const char *path)
{
    struct error err;

    if (subprocess_remove_tree(path, &err) < 0)
        log_warning("delete %s: %s", path, err.message);
}

int draft_open(const struct instance *instance, struct draft *draft, struct error *err)
{
    _auto_close_ int lock = -1;

    if (layer_store_lock(instance, LOCK_SH, &lock, err) < 0)
        return err->code;
    draft->path = new_draft_path(instance);
    if (mkdir(draft->path, 0700) < 0 || (draft->fd = lock_folder(draft->path, LOCK_EX)) < 0)
        return fail_errno(err, "make a folder in the layer store");
    return 0;
}

void draft_close(struct draft *draft)
{
    if (draft->path && access(draft->path, F_OK) == 0)
        delete_tree(draft->path);
    free(take_ptr(&draft->path));
    close_fd(&draft->fd);
}

int layer_commit(const struct instance *instance, const struct draft *draft,
                 const struct layer *layer, const char *boot_id, struct error *err)
{
    _auto_free_ char *path = layer_store_path(instance, "layers", layer->id);
    _auto_free_ char *bytes = xasprintf("%" PRIu64, layer->bytes);

    if (symlinkat(bytes, draft->fd, "bytes") < 0 || symlinkat(boot_id, draft->fd, "unsynced") < 0 ||
        mkdirat(draft->fd, "holders", 0700) < 0 ||
        (rename(draft->path, path) < 0 && errno != ENOTEMPTY && errno != EEXIST))
        return fail_errno(err, "store the layer");
    return 0;
}

static uint64_t read_size(const char *layer_path)
{
    _auto_free_ char *link = xasprintf("%s/bytes", layer_path);
    char text[24];

    return link_read(AT_FDCWD, link, text, sizeof text) ? strtoull(text, NULL, 10) : 0;
}

int layer_find(const struct instance *instance, const char *id, const char *holder,
               struct layer *ret_layer, struct error *err)
{
    if (!layer_id_is_valid(id))
        return fail(err, -EINVAL, "the id of the layer is malformed");

    _auto_free_ char *path = layer_store_path(instance, "layers", id);
    _auto_free_ char *proof = xasprintf("%s/holders/%s", path, holder ?: "");
    _auto_close_ int lock = -1;

    if (layer_store_lock(instance, LOCK_SH, &lock, err) < 0)
        return err->code;
    if (access(proof, F_OK) < 0 || utimensat(AT_FDCWD, path, NULL, 0) < 0)
        return fail(err, -ENOENT, "layer %.12s is not on this host", id);
    memcpy(ret_layer->id, id, LAYER_ID_SIZE);
    ret_layer->bytes = read_size(path);
    return 0;
}

int layer_add_holder(const struct instance *instance, const char *id, const char *holder,
                     struct error *err)
{
    _auto_free_ char *path = layer_store_path(instance, "layers", id);
    _auto_free_ char *proof = xasprintf("%s/holders/%s", path, holder);
    _auto_close_ int fd = open(proof, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

    if (fd < 0 || utimensat(AT_FDCWD, path, NULL, 0) < 0)
        return fail_errno(err, "store the layer");
    return 0;
}

static int compare_ids(const void *a, const void *b)
{
    return strcmp(a, b);
}

/* Adds the layers that a template's numbered links lead to. */
static int mark_used(int templates, const char *name, void **used, struct error *err)
{
    for (size_t i = 0;; i++) {
        _auto_free_ char *link = xasprintf("%s/%zu", name, i);
        char id[LAYER_ID_SIZE];

        if (!layer_link_read(templates, link, id))
            return errno == ENOENT ? 0 : fail_errno(err, "read template %s", name);
        if (!tfind(id, used, compare_ids) && !tsearch(xstrdup(id), used, compare_ids))
            return fail(err, -ENOMEM, "out of memory");
    }
}

static void free_ids(void **ids)
{
    tdestroy(*ids, free);
}

/* Whether that was its last holder. */
static bool let_go(const char *layer_path, const char *holder)
{
    _auto_free_ char *holders = xasprintf("%s/holders", layer_path);
    _auto_free_ char *proof = xasprintf("%s/%s", holders, holder);

    return unlink(proof) == 0 && rmdir(holders) == 0;
}

static int discard_unused(const struct instance *instance, const struct holder *holder,
                          uint64_t *freed, struct error *err)
{
    _auto_closedir_ DIR *templates = open_listing(instance, "templates");
    _auto_closedir_ DIR *layers = open_listing(instance, "layers");
    _cleanup_(free_ids) void *used = NULL;

    if (!templates || !layers)
        return fail_errno(err, "list the layer store");
    for (const char *name; (name = directory_next(templates));)
        if (mark_used(dirfd(templates), name, &used, err) < 0)
            return err->code;
    if (errno)
        return fail_errno(err, "list the templates");

    for (const char *id; (id = directory_next(layers));) {
        _auto_free_ char *path = layer_store_path(instance, "layers", id);
        struct stat folder;

        if (tfind(id, &used, compare_ids) || stat(path, &folder) < 0 ||
            (folder.st_mtim.tv_sec * 1000) + (folder.st_mtim.tv_nsec / 1000000) >
                holder->busy_since_unix_ms)
            continue;
        if (holder->name && !let_go(path, holder->name))
            continue;
        *freed += read_size(path);
        layer_store_discard(instance, path);
    }
    return 0;
}

/* Under the store's lock, a draft that nobody holds will never be held again. */
static void list_rubbish(const struct instance *instance, struct buffer *paths)
{
    _auto_closedir_ DIR *drafts = open_listing(instance, "drafts");

    for (const char *name; (name = directory_next(drafts));) {
        _auto_free_ char *path = layer_store_path(instance, "drafts", name);
        _auto_close_ int lock = lock_folder(path, LOCK_EX | LOCK_NB);
        if (lock >= 0)
            buffer_printf(paths, "%s%c", path, '\0');
    }
}

int layers_collect(const struct instance *instance, const struct holder *holder,
                   uint64_t *ret_freed_bytes, struct error *err)
{
    _auto_buffer_ struct buffer rubbish = BUFFER(16 * MIB);
    _auto_close_ int lock = -1;
    uint64_t freed = 0;

    if (layer_store_lock(instance, LOCK_EX, &lock, err) < 0 ||
        discard_unused(instance, holder, &freed, err) < 0)
        return err->code;
    list_rubbish(instance, &rubbish);
    close_fd(&lock);

    for (struct slice rest = buffer_slice(&rubbish), path; slice_take_until(&rest, '\0', &path);)
        delete_tree(path.ptr);
    *ret_freed_bytes = freed;
    return 0;
}

static bool fits(const struct instance *instance, const struct holder *holder,
                 const struct layer *new)
{
    _auto_closedir_ DIR *layers = open_listing(instance, "layers");
    uint64_t total = new->bytes;

    for (const char *id; (id = directory_next(layers));) {
        _auto_free_ char *path = layer_store_path(instance, "layers", id);
        _auto_free_ char *proof = xasprintf("%s/holders/%s", path, holder->name);

        if (strcmp(id, new->id) != 0 && access(proof, F_OK) == 0)
            total += read_size(path);
    }
    return layers && total <= holder->quota_mb * MIB;
}

int layers_make_room(const struct instance *instance, const struct holder *holder,
                     const struct layer *layer, struct error *err)
{
    uint64_t freed;

    if (holder->quota_mb == 0 || fits(instance, holder, layer))
        return 0;
    if (layers_collect(instance, holder, &freed, err) < 0)
        return err->code;
    if (fits(instance, holder, layer))
        return 0;
    return fail(err, -EDQUOT,
                "the team's layers would take more than %u MB (--team-layers-mb); delete some "
                "templates",
                holder->quota_mb);
}
