/* From a saved state to a running sandbox. */
#include <errno.h>
#include <sodium.h>
#include <string.h>

#include "base/clock.h"
#include "objects/objects.h"
#include "sandbox/pause/saved.h"
#include "vault/vault.h"

void revival_free(struct revival *revival)
{
    mount_plan_free(&revival->mounts);
    json_decref(take_ptr(&revival->setup));
    sodium_memzero(revival->key, sizeof revival->key);
}

int revival_open(struct sandboxes *all, const char *saved_id, const char *team_id,
                 struct slice workspace_key, struct revival *revival, struct error *err)
{
    _auto_wipe_buffer_ struct buffer locked = BUFFER(SETUP_LOCKED_MAX);
    _auto_free_ char *purpose = xasprintf(SAVED_KEY_PURPOSE, saved_id);
    _auto_rows_ struct store_rows rows = {0};

    int r = store_query(all->store,
                        "SELECT team_id, sealed_key, setup, has_memory, root, cpu, memory_mb,"
                        " disk_mb, isolation FROM saved_states WHERE id = $1",
                        STORE_ARGS(STORE_TEXT(saved_id)), &rows, err);
    if (r <= 0)
        return r < 0 ? r : fail(err, -ENOENT, "its saved state has been deleted");

    const struct store_value *row = store_row(&rows, 0);
    if (!slice_is(row[0].bytes, team_id))
        return fail(err, -EPERM, "a snapshot holds its team's secrets, so no other can start it");

    slice_copy(slice_of(saved_id), revival->saved_id, sizeof revival->saved_id);
    revival->has_memory = row[3].number != 0;
    revival->spec = (struct sandbox_spec){
        .size = {(uint32_t)row[5].number, (uint32_t)row[6].number, (uint32_t)row[7].number},
        .isolation = (uint32_t)row[8].number,
    };
    slice_copy(row[4].bytes, revival->spec.template_name, sizeof revival->spec.template_name);

    if (vault_unseal(all->vault, team_id, purpose, row[1].bytes, &locked, err) < 0 ||
        setup_unseal(all->vault, team_id, saved_id, row[2].bytes, &revival->setup, err) < 0)
        return fail(err, -EUCLEAN, "the vault cannot open the key of its saved state");
    if (mount_plan_make(all->workspaces, team_id, revival->setup, workspace_key, &revival->mounts,
                        err) < 0 ||
        setup_unlock_key(&revival->mounts, buffer_slice(&locked), revival->key, err) < 0 ||
        store_run(all->store, "UPDATE saved_states SET used_ms = $2 WHERE id = $1",
                  STORE_ARGS(STORE_TEXT(saved_id), STORE_INT(clock_unix_ms())), err) < 0)
        return err->code;
    return 0;
}

static int explain(struct error *err)
{
    if (err->code == -ENOENT)
        return fail(err, -ENOENT, "its saved state is not on this host");
    if (err->code == -ESTALE)
        return fail(err, -EINVAL, "its memory cannot be restored: %s", err->message);
    return err->code == -EBUSY ? -EBUSY
                               : fail(err, -EAGAIN, "it could not be restored: %s", err->message);
}

int revival_restore(struct sandboxes *all, const struct revival *revival, int64_t timeout_ms,
                    char id[static SANDBOX_ID_SIZE], struct error *err)
{
    struct saved_workspace keys[MOUNTS_MAX] = {0};
    const struct restoration restoration = {
        .saved_id = revival->saved_id,
        .key = revival->key,
        .id = *id ? id : NULL,
        .spec = revival->spec,
        .timeout_ms = timeout_ms,
        .disk_only = !revival->has_memory,
        .workspaces = keys,
        .workspace_count = revival->has_memory ? revival->mounts.count : 0,
    };
    struct error ignored;

    if (state_fetch(all->objects, revival->saved_id, err) < 0)
        return err->code;
    for (size_t i = 0; i < restoration.workspace_count; i++) {
        memcpy(keys[i].id, revival->mounts.mounts[i].workspace.id, sizeof keys[i].id);
        memcpy(keys[i].key, revival->mounts.mounts[i].key.bytes, sizeof keys[i].key);
    }
    int r = supervisor_restore(all->instance, &restoration, id, err);
    sodium_memzero(keys, sizeof keys);
    if (r < 0)
        return explain(err);

    if (state_note_user(all->objects, revival->saved_id, id, err) < 0 ||
        (!revival->has_memory &&
         mount_plan_apply(all->workspaces, &revival->mounts, id, err) < 0)) {
        supervisor_discard(all->instance, id, &(struct sandbox_status){0}, &ignored);
        return err->code;
    }
    return 0;
}
