#include "sandbox/pause/saved.h"

#include <errno.h>
#include <inttypes.h>
#include <sodium.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "cluster/cluster.h"
#include "sandbox/retry.h"
#include "vault/vault.h"

/* For each, the supervisor reads its whole folder, and no sandbox is written out meanwhile. */
#define IMAGES_PER_SWEEP 200

static int insert(struct sandboxes *all, const struct sandbox *sandbox, const struct saved *saved,
                  const uint8_t key[static DISK_KEY_SIZE], struct error *err)
{
    const struct sandbox_spec *spec = &sandbox->spec;
    _auto_wipe_buffer_ struct buffer locked = BUFFER(SETUP_LOCKED_MAX);
    _auto_buffer_ struct buffer sealed_key = BUFFER(SETUP_LOCKED_MAX + VAULT_OVERHEAD);
    _auto_buffer_ struct buffer sealed_setup = BUFFER(SETUP_SEALED_MAX);
    _auto_free_ char *purpose = xasprintf(SAVED_KEY_PURPOSE, saved->id);
    _auto_json_ json_t *setup = NULL;

    if (setup_load(all, sandbox, &setup, err) < 0 || setup_lock_key(setup, key, &locked, err) < 0 ||
        vault_seal(all->vault, sandbox->team_id, purpose, buffer_slice(&locked), &sealed_key, err) <
            0 ||
        setup_seal(all->vault, sandbox->team_id, saved->id, setup, &sealed_setup, err) < 0)
        return err->code;

    return store_run(
        all->store,
        "INSERT INTO saved_states (id, team_id, sandbox_id, purpose, has_memory, root, cpu,"
        " memory_mb, disk_mb, isolation, sealed_key, setup, used_ms, node, mounts)"
        " VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14,"
        " (SELECT mounts FROM sandboxes WHERE id = $3))",
        STORE_ARGS(STORE_TEXT(saved->id), STORE_TEXT(sandbox->team_id), STORE_TEXT(sandbox->id),
                   STORE_INT(saved->use), STORE_INT(saved->has_memory),
                   STORE_TEXT(spec->template_name), STORE_INT(spec->size.cpu),
                   STORE_INT(spec->size.memory_mb), STORE_INT(spec->size.disk_mb),
                   STORE_INT(spec->isolation), STORE_BLOB(sealed_key.data, sealed_key.len),
                   STORE_BLOB(sealed_setup.data, sealed_setup.len), STORE_INT(clock_unix_ms()),
                   STORE_TEXT(node_self())),
        err);
}

int saved_take(struct sandboxes *all, const struct sandbox *sandbox, struct saved *saved,
               struct error *err)
{
    unsigned flags =
        (saved->has_memory ? 0 : SAVE_DISK_ONLY) | (saved->use == SAVED_FORK ? SAVE_TRANSIENT : 0);
    uint8_t key[DISK_KEY_SIZE];

    random_text(saved->id, sizeof saved->id, RANDOM_ALPHANUMERIC);
    random_bytes(key, sizeof key);
    int r = insert(all, sandbox, saved, key, err);
    if (r >= 0)
        r = supervisor_save(all->instance, sandbox->id, saved->id, key, flags, &saved->bytes, err);
    sodium_memzero(key, sizeof key);
    if (r >= 0)
        return 0;

    saved_destroy(all, saved->id);
    /* It is the sandbox's state that is in the way, and its owner can change that. */
    return err->code = r == -ENOTSUP ? -EINVAL : r;
}

int saved_keep(struct store *store, const struct saved *saved, struct error *err)
{
    return store_run(store, "UPDATE saved_states SET ready = 1, bytes = $2 WHERE id = $1",
                     STORE_ARGS(STORE_TEXT(saved->id), STORE_INT(saved->bytes)), err);
}

static int delete_image(struct sandboxes *all, const char *saved_id, int64_t unused,
                        struct error *err)
{
    (void)unused;
    return supervisor_saved_delete(all->instance, saved_id, err);
}

static int destroy_each(struct sandboxes *all, const struct store_rows *ids, struct error *err)
{
    if (ids->count == 0)
        return 0;

    int r = store_begin(all->store, err);
    if (r < 0)
        return r;
    for (size_t i = 0; r >= 0 && i < ids->count; i++)
        r = store_run(all->store, "DELETE FROM saved_states WHERE id = $1",
                      STORE_ARGS(*store_row(ids, i)), err);
    r = store_end(all->store, r, err);

    struct error later;
    for (size_t i = 0; r >= 0 && i < ids->count; i++)
        if (delete_image(all, store_row(ids, i)->bytes.ptr, 0, &later) < 0)
            retry_later(delete_image, store_row(ids, i)->bytes.ptr, 0);
    if (store_purge(all->store, &later) < 0)
        log_warning("purge the store: %s", later.message);
    return r;
}

static int destroy_one(struct sandboxes *all, const char *saved_id, int64_t unused,
                       struct error *err)
{
    const struct store_rows one = {1, 1,
                                   &(struct store_value){STORE_TYPE_TEXT, 0, slice_of(saved_id)}};

    (void)unused;
    return destroy_each(all, &one, err);
}

void saved_destroy(struct sandboxes *all, const char *saved_id)
{
    struct error err;

    if (destroy_one(all, saved_id, 0, &err) < 0)
        retry_later(destroy_one, saved_id, 0);
}

void saved_abandon(struct sandboxes *all, const struct saved *saved)
{
    struct error ignored;

    if (saved_keep(all->store, saved, &ignored) < 0)
        saved_destroy(all, saved->id);
    all->has_litter = true;
}

static int destroy_selected(struct sandboxes *all, const char *sql, const struct store_value *args,
                            struct error *err)
{
    _auto_rows_ struct store_rows ids = {0};

    return store_query(all->store, sql, args, &ids, err) < 0 ? err->code
                                                             : destroy_each(all, &ids, err);
}

int saved_sweep(struct sandboxes *all, struct error *err)
{
    return destroy_selected(
        all,
        "SELECT id FROM saved_states v WHERE ready = 1 AND CASE purpose"
        " WHEN $1 THEN NOT EXISTS (SELECT 1 FROM sandboxes s"
        "  WHERE s.id = v.sandbox_id AND s.saved_id = v.id AND s.cause = 0)"
        " WHEN $2 THEN NOT EXISTS (SELECT 1 FROM template_builds b WHERE b.snapshot_id = v.id)"
        " WHEN $3 THEN NOT EXISTS (SELECT 1 FROM template_builds b WHERE b.id = v.root)"
        " ELSE 1 = 1 END",
        STORE_ARGS(STORE_INT(SAVED_PAUSE), STORE_INT(SAVED_SNAPSHOT), STORE_INT(SAVED_START)), err);
}

int saved_sweep_unfinished(struct sandboxes *all, struct error *err)
{
    return destroy_selected(all, "SELECT id FROM saved_states WHERE ready = 0 AND node = $1",
                            STORE_ARGS(STORE_TEXT(node_self())), err);
}

int saved_sweep_images(struct sandboxes *all, char after[static SAVED_ID_SIZE], struct error *err)
{
    for (int i = 0; i < IMAGES_PER_SWEEP; i++) {
        _auto_rows_ struct store_rows rows = {0};
        struct saved_status image;

        int r = supervisor_saved_next(all->instance, after, &image, err);
        if (r < 0) {
            *after = '\0';
            return r == -ENOENT ? 0 : r;
        }
        memcpy(after, image.id, SAVED_ID_SIZE);
        r = store_query(all->store, "SELECT 1 FROM saved_states WHERE id = $1",
                        STORE_ARGS(STORE_TEXT(image.id)), &rows, err);
        if (r < 0 || (r == 0 && supervisor_saved_delete(all->instance, image.id, err) < 0))
            return err->code;
    }
    return 0;
}

int saved_check_quota(struct sandboxes *all, const char *team_id, struct error *err)
{
    const struct pause_settings *settings = &all->pausing;
    _auto_rows_ struct store_rows rows = {0};

    if (store_query(
            all->store,
            "SELECT (SELECT count(*) FROM sandboxes"
            "  WHERE team_id = $1 AND cause = 0 AND depth <> 0)"
            " + (SELECT count(*) FROM saved_states WHERE team_id = $1 AND purpose = $2),"
            " (SELECT CAST(coalesce(sum(bytes), 0) AS BIGINT) FROM saved_states"
            "  WHERE team_id = $1 AND purpose <> $3)",
            STORE_ARGS(STORE_TEXT(team_id), STORE_INT(SAVED_SNAPSHOT), STORE_INT(SAVED_FORK)),
            &rows, err) < 0)
        return err->code;

    const struct store_value *row = store_row(&rows, 0);
    if (row[0].number >= settings->count)
        return fail(err, -EDQUOT,
                    "the team has reached its limit of %" PRId64
                    " paused sandboxes and snapshots (--saved-count); delete some",
                    settings->count);
    if (row[1].number >= settings->size_mb * (int64_t)MIB)
        return fail(err, -EDQUOT,
                    "the team's paused sandboxes and snapshots fill their %" PRId64
                    " MB (--saved-mb); delete some",
                    settings->size_mb);
    return 0;
}
