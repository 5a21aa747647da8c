/* Nothing is written before the master key and every file of the backup have been checked. */
#include "cli/backup/backup.h"

#include <errno.h>
#include <fcntl.h>
#include <sodium.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/encoding.h"
#include "base/fd.h"
#include "base/file.h"
#include "cli/backup/roots.h"
#include "cli/child.h"
#include "store/snapshot.h"
#include "store/store.h"
#include "supervisor/storage/workspace.h"
#include "supervisor/supervisor.h"

/* Stands in the seed's place until the end, so that no server starts on half a restore. */
#define UNFINISHED "An `areia restore` into this folder did not finish.\n"

struct restore {
    const struct instance *instance;
    const char *folder;
    json_t *manifest;
    json_t *sizes; /* in MB, of the images that are in place, by id */
};

static int read_manifest(const char *folder, json_t **ret_manifest, struct error *err)
{
    _auto_free_ char *path = xasprintf("%s/" BACKUP_MANIFEST, folder);
    _auto_buffer_ struct buffer text = BUFFER(BACKUP_MANIFEST_MAX);
    _auto_json_ json_t *manifest = NULL;

    int r = file_read(AT_FDCWD, path, &text, err);
    if (r == -ENOENT)
        return fail(err, r, "%s is not a finished backup: it has no " BACKUP_MANIFEST, folder);
    if (r < 0 || json_parse_object(buffer_slice(&text), &manifest, err) < 0)
        return fail_context(err, "%s", path);
    if (json_integer_value(json_field(manifest, "version")) > BACKUP_VERSION)
        return fail(err, -ENOTSUP, "%s was written by a newer release of Areia", folder);
    if (!json_is_integer(json_field(manifest, "version")) ||
        !json_is_object(json_field(manifest, "images")))
        return fail(err, -EUCLEAN, "%s is damaged", path);
    *ret_manifest = take_ptr(&manifest);
    return 0;
}

static bool open_box(const unsigned char *master_key, struct slice sealed, char *plain)
{
    unsigned char public[crypto_box_PUBLICKEYBYTES], secret[crypto_box_SECRETKEYBYTES];

    crypto_box_seed_keypair(public, secret, master_key);
    int r = crypto_box_seal_open((unsigned char *)plain, (const unsigned char *)sealed.ptr,
                                 sealed.len, public, secret);
    sodium_memzero(secret, sizeof secret);
    return r == 0;
}

static int open_seed(const struct restore *restore, const struct master_settings *master,
                     struct buffer *seed, struct error *err)
{
    _auto_buffer_ struct buffer sealed = BUFFER(seed->max + crypto_box_SEALBYTES);
    _auto_wipe_master_ struct master_keys keys = {0};

    if (!base64_decode(&sealed, json_slice(json_field(restore->manifest, "sealedSeed"))) ||
        sealed.len <= crypto_box_SEALBYTES)
        return fail(err, -EUCLEAN, "%s/" BACKUP_MANIFEST " is damaged", restore->folder);
    if (master_keys_read(master, restore->instance->data, &keys, err) < 0)
        return fail_context(err, "the backup needs the master key that it was made under");

    for (size_t i = 0; i < keys.count; i++) {
        if (open_box(keys.seeds[i], buffer_slice(&sealed), buffer_reserve(seed, seed->max))) {
            buffer_commit(seed, sealed.len - crypto_box_SEALBYTES);
            return 0;
        }
    }
    return fail(err, -EKEYREJECTED, "this is not the master key that the backup was made under");
}

static int check_files(const struct restore *restore, struct error *err)
{
    _auto_free_ char *database = xasprintf("%s/" STORE_FILE, restore->folder);
    json_t *images = json_field(restore->manifest, "images"), *digest;
    const char *id;

    json_object_foreach (images, id, digest) {
        _auto_free_ char *source = xasprintf(BACKUP_IMAGE, restore->folder, id);
        _auto_free_ char *target = workspace_image_path(restore->instance, id);

        if (!target)
            return fail(err, -EUCLEAN, "%s/" BACKUP_MANIFEST " is damaged", restore->folder);
        if (backup_check_file(source, digest, err) < 0)
            return err->code;
    }
    return backup_check_file(database, json_field(restore->manifest, "store"), err);
}

/* Returns the size in MB. */
static int copy_file(const char *source, const char *target, uid_t owner, struct error *err)
{
    struct stat file;

    _auto_close_ int from = open(source, O_RDONLY | O_CLOEXEC);
    if (from < 0 || fstat(from, &file) < 0)
        return fail_errno(err, "open %s", source);
    _auto_close_ int to = open(target, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (to < 0 || fchown(to, owner, owner) < 0 || ftruncate(to, file.st_size) < 0)
        return fail_errno(err, "create %s", target);

    if (image_copy(from, to, err) < 0)
        return fail_context(err, "%s", target);
    if (fsync(to) < 0)
        return fail_errno(err, "write %s", target);
    return file_sync_parent(target, err) ?: (int)(file.st_size / (off_t)MIB);
}

static int copy_files(const struct restore *restore, struct error *err)
{
    _auto_free_ char *image_folder = xasprintf("%s/workspaces", restore->instance->data);
    _auto_free_ char *store = xasprintf("%s/store", restore->instance->data);
    _auto_free_ char *saved = xasprintf("%s/" STORE_FILE, restore->folder);
    _auto_free_ char *database = xasprintf("%s/" STORE_FILE, store);
    json_t *images = json_field(restore->manifest, "images"), *digest;
    const char *id;

    if (directory_make(image_folder, 0700, err) < 0 || directory_make(store, 0700, err) < 0)
        return err->code;
    json_object_foreach (images, id, digest) {
        _auto_free_ char *source = xasprintf(BACKUP_IMAGE, restore->folder, id);
        _auto_free_ char *target = workspace_image_path(restore->instance, id);

        int size_mb = copy_file(source, target, 0, err);
        if (size_mb < 0)
            return size_mb;
        json_object_set_new(restore->sizes, id, json_integer(size_mb));
    }
    return copy_file(saved, database, UID_GATEWAY, err);
}

/* A workspace whose image is lost keeps its key while a checkpoint can still bring it back. */
static int match_row(struct store *store, const char *id, const json_t *size_mb, struct error *err)
{
    if (size_mb)
        return store_run(store, "UPDATE workspaces SET size_mb = $2 WHERE id = $1",
                         STORE_ARGS(STORE_TEXT(id), STORE_INT(json_integer_value(size_mb))), err);
    return store_run(store,
                     "DELETE FROM workspaces WHERE id = $1"
                     " AND NOT EXISTS (SELECT 1 FROM workspaces WHERE parent_id = $1)",
                     STORE_ARGS(STORE_TEXT(id)), err);
}

/* The images were copied after the store, so some may have grown or gone in between. */
static int match_store_to_images(const void *context, struct error *err)
{
    const struct restore *restore = context;
    _auto_free_ char *folder = xasprintf("%s/store", restore->instance->run);
    _auto_rows_ struct store_rows rows = {0};
    _auto_store_ struct store *store = NULL;

    if (instance_become_gateway(restore->instance, err) < 0 ||
        store_open(folder, &store, err) < 0 || store_begin(store, err) < 0)
        return err->code;

    int r = store_query(store, "SELECT id FROM workspaces ORDER BY parent_id = ''", NULL, &rows,
                        err); /* checkpoints first */
    for (size_t i = 0; r >= 0 && i < rows.count; i++) {
        const char *id = store_row(&rows, i)->bytes.ptr;
        r = match_row(store, id, json_field(restore->sizes, id), err);
    }
    return store_end(store, r, err);
}

int backup_restore(const struct instance *instance, const char *folder,
                   const struct master_settings *master, json_t **ret_manifest, struct error *err)
{
    _auto_free_ char *seed_path = xasprintf("%s/seed", instance->data);
    _auto_wipe_buffer_ struct buffer seed = BUFFER(BACKUP_SEED_MAX);
    _auto_json_ json_t *manifest = NULL, *sizes = json_object();
    _auto_close_ int lock = -1;

    if (instance->database)
        return fail(err, -ENOTSUP, "restore without --database, and then run `areia migrate`");
    if (supervisor_lock(instance, &lock, err) < 0 ||
        backup_require_empty(instance->data, "master.key", err) < 0 ||
        read_manifest(folder, &manifest, err) < 0)
        return err->code;

    const struct restore restore = {instance, folder, manifest, sizes};
    if (open_seed(&restore, master, &seed, err) < 0 || check_files(&restore, err) < 0 ||
        roots_check(folder, manifest, err) < 0)
        return err->code;

    if (file_replace(seed_path, SLICE(UNFINISHED), 0600, true, err) < 0 ||
        copy_files(&restore, err) < 0 || roots_restore(instance, folder, manifest, err) < 0 ||
        child_run(match_store_to_images, &restore, err) < 0 ||
        file_replace(seed_path, buffer_slice(&seed), 0600, true, err) < 0)
        return fail_context(err, "%s is half restored, and must be emptied", instance->data);
    *ret_manifest = take_ptr(&manifest);
    return 0;
}
