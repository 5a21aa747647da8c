/* The store first, then the files that it names, and last the manifest: without that one, a
 * folder is no backup. */
#include "cli/backup/backup.h"

#include <errno.h>
#include <fcntl.h>
#include <sodium.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/encoding.h"
#include "base/fd.h"
#include "base/file.h"
#include "cli/backup/roots.h"
#include "cli/child.h"
#include "sandbox/pause/policy.h"
#include "store/snapshot.h"
#include "store/store.h"
#include "supervisor/layers/store.h"
#include "supervisor/storage/workspace.h"

#define SUMMARY_MAX (32 * MIB)

struct snapshot_order {
    const struct instance *instance;
    int database_fd;
    int summary_fd; /* gets the master key's public half, then the images' ids, a line each */
};

static int warn_of_frozen(struct store *store, struct error *err)
{
    _auto_rows_ struct store_rows rows = {0};

    int r =
        store_query(store, "SELECT id FROM sandboxes WHERE cause = 0 AND depth IN ($1, $2)",
                    STORE_ARGS(STORE_INT(DEPTH_FROZEN), STORE_INT(DEPTH_FROZEN_FILES)), &rows, err);
    for (size_t i = 0; i < rows.count; i++)
        fprintf(stderr, "areia backup: left out sandbox %s, which is paused but not on disk yet\n",
                store_row(&rows, i)->bytes.ptr);
    return r;
}

static int summarize(const char *folder, int summary_fd, struct error *err)
{
    _auto_buffer_ struct buffer summary = BUFFER(SUMMARY_MAX);
    _auto_rows_ struct store_rows key = {0}, images = {0};
    _auto_store_ struct store *store = NULL;

    if (store_open(folder, &store, err) < 0 || warn_of_frozen(store, err) < 0 ||
        store_query(store, "SELECT public_key FROM vault", NULL, &key, err) < 0 ||
        store_query(store, "SELECT id FROM workspaces WHERE ready = 1", NULL, &images, err) < 0)
        return err->code;
    if (key.count == 0)
        return fail(err, -ENOKEY, "the vault has no master key yet; start the server once");

    buffer_append(&summary, store_row(&key, 0)->bytes);
    for (size_t i = 0; i < images.count; i++)
        buffer_printf(&summary, "%s\n", store_row(&images, i)->bytes.ptr);
    int r =
        summary.overflowed ? -EFBIG : fd_write_all(summary_fd, buffer_slice(&summary), NO_DEADLINE);
    return r < 0 ? fail_code(err, r, "list the workspaces") : 0;
}

static void empty_folder(DIR *folder)
{
    rewinddir(folder);
    for (const char *name; (name = directory_next(folder));)
        unlinkat(dirfd(folder), name, 0);
}

/* The gateway cannot enter the backup, so the copy is made beside the store and sent from there. */
static int snapshot_as_gateway(const void *context, struct error *err)
{
    const struct snapshot_order *order = context;
    _auto_free_ char *store = xasprintf("%s/store", order->instance->run);
    _auto_free_ char *scratch = xasprintf("%s/snapshot", store);

    if (instance_become_gateway(order->instance, err) < 0 || directory_make(scratch, 0700, err) < 0)
        return err->code;
    _auto_free_ char *lock_path = xasprintf("%s.lock", scratch);
    _auto_close_ int turn = open(lock_path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    _auto_closedir_ DIR *folder = opendir(scratch);
    if (turn < 0 || !folder || flock(turn, LOCK_EX) < 0)
        return fail_errno(err, "lock %s", scratch);

    empty_folder(folder);
    int r = store_snapshot(store, scratch, err) ?: summarize(scratch, order->summary_fd, err);
    _auto_close_ int copy = openat(dirfd(folder), STORE_FILE, O_RDONLY | O_CLOEXEC);
    if (r == 0 && (copy < 0 || ftruncate(order->database_fd, lseek(copy, 0, SEEK_END)) < 0))
        r = fail_errno(err, "send the copy of the store");
    empty_folder(folder);
    return r < 0 ? r : image_copy(copy, order->database_fd, err);
}

static int add_digest(json_t *object, const char *key, const char *path, struct error *err)
{
    json_t *digest = NULL;

    return backup_digest(path, &digest, err) ?: json_object_set_new(object, key, digest);
}

static int save_store(const struct instance *instance, const char *folder, json_t *manifest,
                      struct buffer *summary, struct error *err)
{
    _auto_free_ char *path = xasprintf("%s/" STORE_FILE, folder);
    _auto_close_ int database_fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    _auto_close_ int summary_fd = database_fd < 0 ? -1 : memfd_create("summary", MFD_CLOEXEC);
    if (summary_fd < 0)
        return fail_errno(err, "create %s", path);

    const struct snapshot_order order = {instance, database_fd, summary_fd};
    if (child_run(snapshot_as_gateway, &order, err) < 0)
        return err->code;
    if (fsync(database_fd) < 0 || lseek(summary_fd, 0, SEEK_SET) < 0)
        return fail_errno(err, "write %s", path);

    int r = fd_read_all(summary_fd, summary, NO_DEADLINE);
    return r < 0 ? fail_code(err, r, "list the workspaces")
                 : add_digest(manifest, "store", path, err);
}

/* Under the key that the copy of the store is under, so that one key restores both. */
static int save_seed(const struct instance *instance, struct slice *summary, json_t *manifest,
                     struct error *err)
{
    _auto_free_ char *path = xasprintf("%s/seed", instance->data);
    _auto_wipe_buffer_ struct buffer seed = BUFFER(BACKUP_SEED_MAX);
    unsigned char sealed[BACKUP_SEED_MAX + crypto_box_SEALBYTES];
    _auto_buffer_ struct buffer text = BUFFER(BASE64_LENGTH(sizeof sealed));
    struct slice key;

    buffer_reserve(&seed, seed.max);
    if (file_read(AT_FDCWD, path, &seed, err) < 0)
        return err->code;
    if (!slice_take(summary, crypto_box_PUBLICKEYBYTES, &key) ||
        crypto_box_seal(sealed, (const unsigned char *)seed.data, seed.len,
                        (const unsigned char *)key.ptr) != 0)
        return fail(err, -EUCLEAN, "the store's record of the master key is damaged");

    base64_encode(&text, (struct slice){(const char *)sealed, seed.len + crypto_box_SEALBYTES});
    return json_object_set_new(manifest, "sealedSeed", json_string(buffer_text(&text)));
}

struct image_order {
    const char *source, *target;
    int64_t reserve_mb;
};

static int copy_image(const void *context, struct error *err)
{
    const struct image_order *order = context;

    return workspace_image_copy(order->source, order->target, order->reserve_mb, err);
}

static int save_image(const struct instance *instance, const char *folder, struct slice line,
                      int64_t reserve_mb, json_t *images, struct error *err)
{
    _auto_free_ char *id = slice_dup(line);
    _auto_free_ char *source = workspace_image_path(instance, id);
    _auto_free_ char *target = xasprintf(BACKUP_IMAGE, folder, id);
    if (!source)
        return fail(err, -EUCLEAN, "the store's list of workspaces is damaged");

    /* In a child, so that Ctrl-C cannot leave the workspace frozen. */
    int r = child_run(copy_image, &(struct image_order){source, target, reserve_mb}, err);
    if (r == -ENOENT && access(source, F_OK) < 0) {
        fprintf(stderr, "areia backup: left out %s, which was just deleted or is lost\n", source);
        return 0;
    }
    return r < 0 ? fail_context(err, "%s", source) : add_digest(images, id, target, err);
}

int backup_take(const struct instance *instance, const char *folder,
                const struct backup_choices *choices, json_t **ret_manifest, struct error *err)
{
    _auto_free_ char *database = xasprintf("%s/store/" STORE_FILE, instance->data);
    _auto_free_ char *link = xasprintf("%s/store/" STORE_LINK, instance->data);
    _auto_free_ char *image_folder = xasprintf("%s/workspaces", folder);
    _auto_free_ char *manifest_path = xasprintf("%s/" BACKUP_MANIFEST, folder);
    _auto_buffer_ struct buffer summary = BUFFER(SUMMARY_MAX);
    _auto_close_ int layers_lock = -1;
    _auto_json_ json_t *images = json_object();
    _auto_json_ json_t *manifest =
        json_pack("{si ss so sO}", "version", BACKUP_VERSION, "release", AREIA_VERSION, "createdAt",
                  json_from_time(clock_unix_ms()), "images", images);

    if (instance->database || access(link, F_OK) == 0)
        return fail(err, -ENOTSUP,
                    "this server's store is in PostgreSQL; back that up with pg_dump, and keep "
                    "the seed and the master key");
    if (access(database, F_OK) < 0)
        return fail(err, -ENOENT, "no server has run on %s yet", instance->data);
    if (layer_store_lock(instance, LOCK_SH, &layers_lock, err) < 0 && err->code != -ENOENT)
        return err->code;
    if (directory_make(folder, 0700, err) < 0 || backup_require_empty(folder, NULL, err) < 0 ||
        directory_make(image_folder, 0700, err) < 0 ||
        save_store(instance, folder, manifest, &summary, err) < 0 ||
        roots_take(instance, folder, choices, manifest, err) < 0)
        return err->code;
    close_fd(&layers_lock);

    struct slice rest = buffer_slice(&summary), line;
    int r = save_seed(instance, &rest, manifest, err);
    while (r >= 0 && slice_take_until(&rest, '\n', &line))
        r = save_image(instance, folder, line, choices->reserve_mb, images, err);
    if (r < 0)
        return r;

    _auto_free_ char *text = json_dumps(manifest, JSON_INDENT(2));
    if (file_replace(manifest_path, slice_of(text), 0600, true, err) < 0 ||
        file_sync_parent(image_folder, err) < 0)
        return err->code;
    *ret_manifest = take_ptr(&manifest);
    return 0;
}
