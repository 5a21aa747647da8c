#include "sandbox/pause/setup.h"

#include <errno.h>
#include <sodium.h>
#include <string.h>

#include "vault/vault.h"

#define _auto_wipe_pair_ _cleanup_(pair_wipe)

struct pair {
    unsigned char public[crypto_box_PUBLICKEYBYTES], secret[crypto_box_SECRETKEYBYTES];
};

static void pair_wipe(struct pair *pair)
{
    sodium_memzero(pair, sizeof *pair);
}

/* From the first workspace that has a customer's key. False if there is none. */
static bool derive_pair(const struct mount_plan *mounts, struct pair *ret_pair)
{
    static const unsigned char purpose[] = "areia saved state lock";
    unsigned char seed[crypto_box_SEEDBYTES];

    for (size_t i = 0; i < mounts->count; i++) {
        if (!mounts->mounts[i].workspace.has_customer_key)
            continue;
        crypto_generichash(seed, sizeof seed, purpose, sizeof purpose, mounts->mounts[i].key.bytes,
                           DISK_KEY_SIZE);
        crypto_box_seed_keypair(ret_pair->public, ret_pair->secret, seed);
        sodium_memzero(seed, sizeof seed);
        return true;
    }
    return false;
}

static json_t *member(json_t *object, const char *key, json_t *(*make)(void))
{
    if (!json_field(object, key))
        json_object_set_new(object, key, make());
    return json_field(object, key);
}

static void add_read_only(json_t *metadata, const char *paths)
{
    const char *earlier = json_string_value(json_field(metadata, READ_ONLY_METADATA_KEY));

    if (!earlier || strcmp(earlier, paths) != 0)
        json_object_set_new(metadata, READ_ONLY_METADATA_KEY,
                            json_sprintf("%s,%s", earlier ?: "", paths));
}

void setup_add(json_t *setup, json_t *env_vars, const json_t *metadata,
               const struct mount_plan *mounts)
{
    const char *read_only = json_string_value(json_field(metadata, READ_ONLY_METADATA_KEY));
    _auto_wipe_pair_ struct pair pair = {0};
    char hex[2 * sizeof pair.public + 1];

    if (json_object_size(env_vars) > 0)
        json_object_update(member(setup, "envVars", json_object), env_vars);
    if (mounts->count > 0)
        json_array_extend(member(setup, "volumeMounts", json_array), mounts->listed);
    if (read_only)
        add_read_only(member(setup, "metadata", json_object), read_only);
    if (!json_field(setup, "lock") && derive_pair(mounts, &pair))
        json_object_set_new(
            setup, "lock",
            json_string(sodium_bin2hex(hex, sizeof hex, pair.public, sizeof pair.public)));
}

/* The number is the version of the format. */
static char *purpose_of(const char *owner)
{
    return xasprintf("setup-1/%s", owner);
}

int setup_seal(struct vault *vault, const char *team_id, const char *owner, const json_t *setup,
               struct buffer *sealed, struct error *err)
{
    _auto_wipe_buffer_ struct buffer text = BUFFER(SETUP_SEALED_MAX - VAULT_OVERHEAD);
    _auto_free_ char *purpose = purpose_of(owner);

    if (!json_append(&text, setup))
        return fail(err, -EINVAL, "the sandbox's variables, with its parents', are too large");
    return vault_seal(vault, team_id, purpose, buffer_slice(&text), sealed, err);
}

int setup_unseal(struct vault *vault, const char *team_id, const char *owner, struct slice sealed,
                 json_t **ret_setup, struct error *err)
{
    _auto_wipe_buffer_ struct buffer text = BUFFER(SETUP_SEALED_MAX);
    _auto_free_ char *purpose = purpose_of(owner);

    if (sealed.len > 0 && vault_unseal(vault, team_id, purpose, sealed, &text, err) < 0)
        return err->code;
    return json_parse_object(buffer_slice(&text), ret_setup, err);
}

int setup_store(struct sandboxes *all, const struct sandbox *sandbox, json_t *setup,
                struct error *err)
{
    _auto_buffer_ struct buffer sealed = BUFFER(SETUP_SEALED_MAX);

    if (json_object_size(setup) == 0)
        return 0;
    if (setup_seal(all->vault, sandbox->team_id, sandbox->id, setup, &sealed, err) < 0)
        return err->code;
    return store_run(all->store, "UPDATE sandboxes SET setup = $2 WHERE id = $1 AND cause = 0",
                     STORE_ARGS(STORE_TEXT(sandbox->id), STORE_BLOB(sealed.data, sealed.len)), err);
}

int setup_load(struct sandboxes *all, const struct sandbox *sandbox, json_t **ret_setup,
               struct error *err)
{
    _auto_rows_ struct store_rows rows = {0};

    int r = store_query(all->store, "SELECT setup FROM sandboxes WHERE id = $1 AND cause = 0",
                        STORE_ARGS(STORE_TEXT(sandbox->id)), &rows, err);
    if (r <= 0)
        return r < 0 ? r : fail(err, -ESRCH, "sandbox '%s' has ended", sandbox->id);
    return setup_unseal(all->vault, sandbox->team_id, sandbox->id, store_row(&rows, 0)->bytes,
                        ret_setup, err);
}

int setup_lock_key(const json_t *setup, const uint8_t key[static DISK_KEY_SIZE],
                   struct buffer *locked, struct error *err)
{
    struct slice hex = json_slice(json_field(setup, "lock"));
    unsigned char public[crypto_box_PUBLICKEYBYTES], box[DISK_KEY_SIZE + crypto_box_SEALBYTES];

    if (hex.len == 0)
        buffer_append(locked, (struct slice){(const char *)key, DISK_KEY_SIZE});
    else if (sodium_hex2bin(public, sizeof public, hex.ptr, hex.len, NULL, NULL, NULL) == 0 &&
             crypto_box_seal(box, key, DISK_KEY_SIZE, public) == 0)
        buffer_append(locked, (struct slice){(const char *)box, sizeof box});
    return locked->len > 0 ? 0 : fail(err, -EIO, "the sandbox's lock is damaged");
}

int setup_unlock_key(const struct mount_plan *mounts, struct slice locked,
                     uint8_t ret_key[static DISK_KEY_SIZE], struct error *err)
{
    _auto_wipe_pair_ struct pair pair = {0};

    if (locked.len == DISK_KEY_SIZE) {
        memcpy(ret_key, locked.ptr, DISK_KEY_SIZE);
        return 0;
    }
    if (locked.len != DISK_KEY_SIZE + crypto_box_SEALBYTES || !derive_pair(mounts, &pair) ||
        crypto_box_seal_open(ret_key, (const unsigned char *)locked.ptr, locked.len, pair.public,
                             pair.secret) != 0)
        return fail(err, -EPERM, "the key in " WORKSPACE_KEY_HEADER " does not open this sandbox");
    return 0;
}
