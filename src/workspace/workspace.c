#include "workspace/workspace.h"

#include <errno.h>
#include <sodium.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/random.h"
#include "objects/turn.h"
#include "supervisor_client/client.h"
#include "vault/vault.h"
#include "workspace/keeper.h"
#include "workspace/sync.h"
#include "workspace/tenure.h"
#include "workspace/users.h"

#define CUSTOMER_KEY_MIN 32 /* it is hashed, not stretched, so it must be long and random */
#define PURPOSE_SIZE (sizeof "workspace/" + WORKSPACE_ID_SIZE)
#define RELEASE_MS 25000
#define RETRY_MS 50

/* Puts a failure of the supervisor's in the terms of workspace.h. */
static int explain(const struct workspace *workspace, struct error *err)
{
    switch (-err->code) {
    case EKEYREJECTED:
        return fail(err, -EPERM, "the key of workspace '%s' is wrong", workspace->name);
    case EBUSY:
        return fail(err, -ETXTBSY, "workspace '%s': %s", workspace->name, err->message);
    case ENOENT:
        return fail(err, -EUCLEAN, "the image of workspace '%s' is missing", workspace->name);
    default:
        return fail_context(err, "workspace '%s'", workspace->name);
    }
}

/* The image goes first, so that no crash leaves one that the store has forgotten. */
static int remove_image(struct workspaces *all, const struct workspace *workspace,
                        struct error *err)
{
    if (supervisor_workspace_delete(all->instance, workspace->id, err) < 0)
        return explain(workspace, err);
    return catalogue_remove(all->store, workspace->id, err) < 0 ? err->code : 0;
}

static void abandon(struct workspaces *all, const struct workspace *unfinished)
{
    struct error err;

    if (remove_image(all, unfinished, &err) < 0)
        log_warning("remove the unfinished %s: %s", unfinished->id, err.message);
}

/* Called with the new row in place, so that requests at the same time count each other. */
static int check_room(struct workspaces *all, const char *team_id, struct error *err)
{
    return all->team_mb ? catalogue_check_room(all->store, team_id, all->team_mb, err) : 0;
}

int workspaces_start(const struct instance *instance, struct store *store, struct vault *vault,
                     struct objects *objects, int64_t team_mb, struct workspaces **ret_all,
                     struct error *err)
{
    _auto_free_ struct workspace *unfinished = NULL;

    int count = catalogue_list_unfinished(store, &unfinished, err);
    if (count < 0)
        return err->code;

    *ret_all = xcalloc(1, sizeof **ret_all);
    **ret_all = (struct workspaces){instance, store, vault, keepers_new(), objects, team_mb};
    for (int i = 0; i < count; i++)
        abandon(*ret_all, &unfinished[i]);
    return sync_start(*ret_all, err);
}

void workspace_key_wipe(struct workspace_key *key)
{
    sodium_memzero(key, sizeof *key);
}

static char *purpose_of(const struct workspace *workspace, char purpose[static PURPOSE_SIZE])
{
    (void)snprintf(purpose, PURPOSE_SIZE, "workspace/%s", workspace->id);
    return purpose;
}

/* With a customer's key, what we store is only half of the real one. */
static void mix_key(const struct workspace *workspace, const void *stored,
                    struct slice customer_key, struct workspace_key *ret_key)
{
    if (workspace->has_customer_key)
        crypto_generichash(ret_key->bytes, DISK_KEY_SIZE, (const uint8_t *)customer_key.ptr,
                           customer_key.len, stored, DISK_KEY_SIZE);
    else
        memcpy(ret_key->bytes, stored, DISK_KEY_SIZE);
}

int workspace_derive_key(struct workspaces *all, const struct workspace *workspace,
                         struct slice customer_key, struct workspace_key *ret_key,
                         struct error *err)
{
    _auto_wipe_buffer_ struct buffer stored = BUFFER(DISK_KEY_SIZE);
    _auto_rows_ struct store_rows rows = {0};
    char purpose[PURPOSE_SIZE];

    if (workspace->has_customer_key && customer_key.len == 0)
        return fail(err, -EPERM,
                    "workspace '%s' needs its key, in the header " WORKSPACE_KEY_HEADER,
                    workspace->name);
    if (catalogue_load_key(all->store, workspace->id, &rows, err) < 0)
        return err->code;
    if (vault_unseal(all->vault, workspace->team_id, purpose_of(workspace, purpose),
                     store_row(&rows, 0)->bytes, &stored, err) < 0 ||
        stored.len != DISK_KEY_SIZE)
        return fail(err, -EUCLEAN, "the vault cannot open the key of workspace '%s'",
                    workspace->name);

    mix_key(workspace, stored.data, customer_key, ret_key);
    return tenure_take(all, workspace, err);
}

static int make_image(struct workspaces *all, const struct workspace *workspace,
                      struct slice customer_key, struct error *err)
{
    _auto_wipe_workspace_key_ struct workspace_key stored = {0}, key = {0};
    _auto_buffer_ struct buffer sealed = BUFFER(DISK_KEY_SIZE + VAULT_OVERHEAD);
    char purpose[PURPOSE_SIZE];

    random_bytes(stored.bytes, DISK_KEY_SIZE);
    mix_key(workspace, stored.bytes, customer_key, &key);
    if (vault_seal(all->vault, workspace->team_id, purpose_of(workspace, purpose),
                   (struct slice){(const char *)stored.bytes, DISK_KEY_SIZE}, &sealed, err) < 0)
        return err->code;
    if (supervisor_workspace_create(all->instance, workspace->id, key.bytes, workspace->size_mb,
                                    err) < 0)
        return explain(workspace, err);
    return sync_now(all, workspace->id, err)
               ?: catalogue_set_ready(all->store, workspace, buffer_slice(&sealed), err);
}

int workspace_create(struct workspaces *all, const char *team_id, const char *name,
                     uint32_t size_mb, struct slice customer_key, struct workspace *ret_workspace,
                     struct error *err)
{
    struct workspace workspace = {.size_mb = size_mb, .has_customer_key = customer_key.len > 0};

    if (workspace.has_customer_key && customer_key.len < CUSTOMER_KEY_MIN)
        return fail(err, -EINVAL,
                    "a workspace's key needs at least %d random characters, such as "
                    "`openssl rand -hex 32` prints",
                    CUSTOMER_KEY_MIN);
    slice_copy(slice_of(team_id), workspace.team_id, sizeof workspace.team_id);
    if (catalogue_add(all->store, &workspace, name, WORKSPACES_PER_TEAM, err) < 0)
        return err->code;

    if (check_room(all, team_id, err) < 0 || make_image(all, &workspace, customer_key, err) < 0) {
        abandon(all, &workspace);
        return err->code;
    }
    *ret_workspace = workspace;
    return 0;
}

int workspace_mount(struct workspaces *all, const struct workspace *workspace,
                    const struct workspace_key *key, const char *sandbox_id, const char *path,
                    bool read_only, struct error *err)
{
    int r = supervisor_workspace_mount(all->instance, sandbox_id, workspace->id, key->bytes, path,
                                       read_only, err);
    return r < 0 ? explain(workspace, err) : 0;
}

/* Follows a failed call that needs the image for itself, and gives 0 if it is to be made again. A
 * sandbox that has ended holds its workspaces until they are flushed, which on a busy disk takes
 * seconds. */
static int await_release(struct workspaces *all, const struct workspace *workspace,
                         int64_t deadline, struct error *err)
{
    if (err->code != -EBUSY || clock_now_ms() > deadline ||
        !users_just_left(all->store, workspace, RELEASE_MS))
        return explain(workspace, err);
    clock_sleep_ms(RETRY_MS);
    return 0;
}

int workspace_delete(struct workspaces *all, const struct workspace *workspace, struct error *err)
{
    if (tenure_take_title(all, workspace, err) < 0)
        return err->code;
    WITH_TURN(workspace->id);
    _auto_keeper_turn_ struct keeper *turn = keeper_dismiss(all, workspace);
    _auto_free_ struct workspace *checkpoints = NULL;

    if (users_check_none_saved(all->store, workspace, err) < 0)
        return err->code;
    /* This is the step that fails while it is in use, so nothing is deleted before it. */
    for (int64_t deadline = deadline_in(RELEASE_MS);
         supervisor_workspace_delete(all->instance, workspace->id, err) < 0;)
        if (await_release(all, workspace, deadline, err) < 0)
            return err->code;

    /* From here on, the next start would finish the work. */
    int count = catalogue_list(all->store, workspace->team_id, workspace->id, &checkpoints, err);
    if (count < 0 || catalogue_retire(all->store, workspace->id, err) < 0 ||
        store_purge(all->store, err) < 0)
        return err->code;
    for (int i = 0; i < count; i++)
        if (remove_image(all, &checkpoints[i], err) < 0)
            return err->code;
    return remove_image(all, workspace, err);
}

static int set_size(struct workspaces *all, struct workspace *workspace, uint32_t size_mb,
                    struct error *err)
{
    workspace->size_mb = size_mb;
    return catalogue_set_size(all->store, workspace->id, size_mb, err) < 0 ? err->code : 0;
}

static int grow(struct workspaces *all, struct workspace *workspace, uint32_t size_mb,
                struct error *err)
{
    WITH_TURN(workspace->id);
    _auto_keeper_turn_ struct keeper *turn = keeper_dismiss(all, workspace);

    for (int64_t deadline = deadline_in(RELEASE_MS);
         supervisor_workspace_grow(all->instance, workspace->id, size_mb, err) < 0;)
        if (await_release(all, workspace, deadline, err) < 0)
            return err->code;
    return set_size(all, workspace, size_mb, err);
}

int workspace_grow(struct workspaces *all, struct workspace *workspace, uint32_t size_mb,
                   struct error *err)
{
    char hold[WORKSPACE_ID_SIZE];
    struct error release;

    if (tenure_take(all, workspace, err) < 0)
        return err->code;
    if (size_mb <= workspace->size_mb)
        return grow(all, workspace, size_mb, err);

    if (catalogue_hold_room(all->store, workspace, size_mb - workspace->size_mb, hold, err) < 0)
        return err->code;
    int r = check_room(all, workspace->team_id, err) ?: grow(all, workspace, size_mb, err);
    if (catalogue_remove(all->store, hold, &release) < 0)
        log_warning("release the room held for %s: %s", workspace->id, release.message);
    return r;
}

static int copy_image(struct workspaces *all, const struct workspace *workspace,
                      const struct workspace *checkpoint, struct error *err)
{
    if (supervisor_workspace_copy(all->instance, workspace->id, checkpoint->id, err) < 0)
        return explain(workspace, err);
    return sync_now(all, checkpoint->id, err)
               ?: catalogue_set_ready(all->store, checkpoint, SLICE(""), err);
}

int checkpoint_create(struct workspaces *all, const struct workspace *workspace, const char *name,
                      struct workspace *ret_checkpoint, struct error *err)
{
    if (tenure_take(all, workspace, err) < 0)
        return err->code;
    _auto_keeper_turn_ struct keeper *turn = keeper_take_turn(all, workspace);
    struct workspace checkpoint;

    /* It may have grown or gone while we waited. */
    if (catalogue_load(all->store, workspace->id, &checkpoint, err) < 0)
        return err->code;
    memcpy(checkpoint.parent_id, workspace->id, sizeof checkpoint.parent_id);
    if (catalogue_add(all->store, &checkpoint, name, CHECKPOINTS_PER_WORKSPACE, err) < 0)
        return err->code;

    if (check_room(all, workspace->team_id, err) < 0 ||
        copy_image(all, workspace, &checkpoint, err) < 0) {
        abandon(all, &checkpoint);
        return err->code;
    }
    *ret_checkpoint = checkpoint;
    return 0;
}

int checkpoint_restore(struct workspaces *all, struct workspace *workspace,
                       const struct workspace *checkpoint, struct error *err)
{
    if (tenure_take(all, checkpoint, err) < 0)
        return err->code;
    WITH_TURN(workspace->id);
    _auto_keeper_turn_ struct keeper *turn = keeper_dismiss(all, workspace);

    for (int64_t deadline = deadline_in(RELEASE_MS);
         supervisor_workspace_copy(all->instance, checkpoint->id, workspace->id, err) < 0;)
        if (await_release(all, workspace, deadline, err) < 0)
            return err->code;
    if (tenure_note_image(all, workspace->id, err) < 0)
        return err->code;
    return set_size(all, workspace, checkpoint->size_mb, err);
}

int checkpoint_delete(struct workspaces *all, const struct workspace *checkpoint, struct error *err)
{
    return tenure_take_title(all, checkpoint, err) ?: remove_image(all, checkpoint, err);
}
