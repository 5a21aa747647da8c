#include "vault/team_key.h"

#include <errno.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>

#include "vault/key_pair.h"
#include "vault/server_key.h"

/* A wrapped key is this byte, then a libsodium sealed box. */
#define WRAPPED_VERSION 1
#define BOX_SIZE (crypto_box_SEALBYTES + TEAM_KEY_SIZE)

static void key_pair_derive(struct key_pair *pair, const struct master_keys *masters, size_t index)
{
    crypto_box_seed_keypair(pair->public, pair->secret, masters->seeds[index]);
}

void keyring_free(struct keyring *ring)
{
    sodium_free(ring->keys);
    *ring = (struct keyring){0};
}

/* The slot after the last key. The caller counts it once it is good. */
static struct team_key *keyring_reserve(struct keyring *ring, const char *team_id)
{
    if (ring->count == ring->capacity) {
        ring->capacity = 2 * ring->capacity + 32;
        struct team_key *larger = sodium_allocarray(ring->capacity, sizeof *larger);
        if (!larger)
            abort();
        if (ring->count > 0)
            memcpy(larger, ring->keys, ring->count * sizeof *larger);
        sodium_free(ring->keys);
        ring->keys = larger;
    }

    struct team_key *key = &ring->keys[ring->count];
    (void)snprintf(key->team_id, sizeof key->team_id, "%s", team_id);
    return key;
}

static int read_public_key(struct store *store, struct key_pair *pair, struct error *err)
{
    _auto_rows_ struct store_rows rows = {0};

    int r = store_query(store, "SELECT public_key FROM vault", NULL, &rows, err);
    if (r < 0)
        return r;
    if (r == 0)
        return fail(err, -ENOKEY, "the vault has no master key yet; start the server once");
    if (store_row(&rows, 0)->bytes.len != sizeof pair->public)
        return fail(err, -EBADMSG, "the vault's record of its master key is damaged");
    memcpy(pair->public, store_row(&rows, 0)->bytes.ptr, sizeof pair->public);
    return 0;
}

/* Returns the index of the master key that is in force. */
static int find_master(struct store *store, const struct master_keys *masters,
                       struct key_pair *pair, struct error *err)
{
    struct key_pair stored;

    int r = read_public_key(store, &stored, err);
    if (r < 0)
        return r;
    for (size_t i = 0; i < masters->count; i++) {
        key_pair_derive(pair, masters, i);
        if (memcmp(pair->public, stored.public, sizeof stored.public) == 0)
            return (int)i;
    }
    return fail(err, -EKEYREJECTED,
                "this is not the vault's master key; restore that one, or give up the stored "
                "secrets with 'areia vault reset'");
}

static int unwrap(struct slice wrapped, const struct key_pair *master, struct team_key *key,
                  struct error *err)
{
    uint32_t version = 0;

    if (!slice_take_be(&wrapped, 1, &version) || version != WRAPPED_VERSION)
        return fail(err, -EBADMSG, "the key of team %s has the unknown format %u", key->team_id,
                    version);
    if (wrapped.len != BOX_SIZE ||
        crypto_box_seal_open(key->bytes, (const unsigned char *)wrapped.ptr, wrapped.len,
                             master->public, master->secret) != 0)
        return fail(err, -EBADMSG, "the key of team %s is damaged", key->team_id);
    return 0;
}

/* Returns what find_master() does. Call it in a transaction. */
static int unwrap_all(struct store *store, const struct master_keys *masters, struct keyring *ring,
                      struct error *err)
{
    _auto_wipe_pair_ struct key_pair master = {0};
    _auto_rows_ struct store_rows rows = {0};

    int index = find_master(store, masters, &master, err);
    if (index < 0)
        return index;

    int r = store_query(
        store,
        "SELECT team_id, wrapped FROM team_keys UNION ALL SELECT owner, wrapped FROM server_key",
        NULL, &rows, err);
    for (size_t i = 0; r >= 0 && i < rows.count; i++) {
        const struct store_value *row = store_row(&rows, i);
        r = unwrap(row[1].bytes, &master, keyring_reserve(ring, row[0].bytes.ptr), err);
        if (r == 0)
            ring->count++;
    }
    return r < 0 ? r : index;
}

/* `sql` takes the team and its wrapped key. */
static int write_wrapped(struct store *store, const char *sql, const struct team_key *key,
                         const struct key_pair *master, struct error *err)
{
    unsigned char wrapped[1 + BOX_SIZE] = {WRAPPED_VERSION};

    if (crypto_box_seal(wrapped + 1, key->bytes, sizeof key->bytes, master->public) != 0)
        return fail(err, -EBADMSG, "the vault's record of its master key is damaged");
    return store_run(
        store, sql, STORE_ARGS(STORE_TEXT(key->team_id), STORE_BLOB(wrapped, sizeof wrapped)), err);
}

static int begin(struct store *store, struct error *err)
{
    return sodium_init() < 0 ? fail(err, -EIO, "libsodium cannot start") : store_begin(store, err);
}

/* Another process could not hand a new key to a running gateway, so this one is made ahead. */
static int ensure_server_key(struct store *store, struct keyring *ring, struct error *err)
{
    struct team_key *key = keyring_reserve(ring, SERVER_KEY_OWNER);
    struct key_pair master;

    randombytes_buf(key->bytes, sizeof key->bytes);
    int r = read_public_key(store, &master, err)
                ?: write_wrapped(
                       store, "INSERT INTO server_key VALUES ($1, $2, '') ON CONFLICT DO NOTHING",
                       key, &master, err);
    return r > 0 ? server_key_publish(store, key, err) : r;
}

int team_keys_load(struct store *store, const struct master_keys *masters, struct keyring *ring,
                   struct error *err)
{
    _auto_wipe_pair_ struct key_pair first = {0};

    int r = begin(store, err);
    if (r < 0)
        return r;
    key_pair_derive(&first, masters, 0);
    r = store_run(store, "INSERT INTO vault VALUES (1, $1) ON CONFLICT DO NOTHING",
                  STORE_ARGS(STORE_BLOB(first.public, sizeof first.public)), err);
    if (r >= 0)
        r = ensure_server_key(store, ring, err);
    return store_end(store, r < 0 ? r : unwrap_all(store, masters, ring, err), err);
}

#define SHARED_PURPOSE "team-key/%s"

/* Running gateways have forgotten the master key, but have the server's. */
static int share(struct store *store, const struct team_key *key, struct error *err)
{
    _auto_free_ char *purpose = xasprintf(SHARED_PURPOSE, key->team_id);
    _auto_buffer_ struct buffer sealed = BUFFER(KIB);

    if (server_key_seal(store, purpose, (struct slice){(const char *)key->bytes, sizeof key->bytes},
                        &sealed, err) < 0)
        return err->code;
    return store_run(store, "UPDATE team_keys SET for_nodes = $2 WHERE team_id = $1",
                     STORE_ARGS(STORE_TEXT(key->team_id), STORE_BLOB(sealed.data, sealed.len)),
                     err);
}

int team_key_fetch(struct store *store, const char *team_id, const struct team_key *server_key,
                   struct keyring *ring, struct error *err)
{
    _auto_free_ char *purpose = xasprintf(SHARED_PURPOSE, team_id);
    _auto_wipe_buffer_ struct buffer plain = BUFFER(KIB);
    _auto_rows_ struct store_rows rows = {0};

    int r = store_query(
        store, "SELECT for_nodes FROM team_keys WHERE team_id = $1 AND for_nodes IS NOT NULL",
        STORE_ARGS(STORE_TEXT(team_id)), &rows, err);
    if (r <= 0)
        return r;
    if (server_key_unseal(server_key, purpose, store_row(&rows, 0)->bytes, &plain, err) < 0 ||
        plain.len != TEAM_KEY_SIZE)
        return fail(err, -EBADMSG, "the key of team %s is damaged", team_id);

    memcpy(keyring_reserve(ring, team_id)->bytes, plain.data, plain.len);
    ring->count++;
    return 1;
}

int team_key_create(struct store *store, const char *team_id, struct keyring *ring,
                    struct error *err)
{
    struct team_key *key = keyring_reserve(ring, team_id);
    struct key_pair master;

    /* One transaction, so that no rotation comes between reading the master key and using it. */
    int r = begin(store, err);
    if (r < 0)
        return r;
    randombytes_buf(key->bytes, sizeof key->bytes);
    r = read_public_key(store, &master, err);
    if (r == 0)
        r = write_wrapped(store, "INSERT INTO team_keys (team_id, wrapped) VALUES ($1, $2)", key,
                          &master, err);
    if (r >= 0 && store_is_shared(store))
        r = share(store, key, err);
    r = store_end(store, r, err);
    if (r >= 0)
        ring->count++;
    return r;
}

static int rewrap_all(struct store *store, const struct master_keys *masters, struct error *err)
{
    _cleanup_(keyring_free) struct keyring ring = {0};
    _auto_wipe_pair_ struct key_pair first = {0};

    int r = unwrap_all(store, masters, &ring, err);
    if (r <= 0)
        return r;

    key_pair_derive(&first, masters, 0);
    r = store_run(store, "UPDATE vault SET public_key = $1",
                  STORE_ARGS(STORE_BLOB(first.public, sizeof first.public)), err);
    for (size_t i = 0; r >= 0 && i < ring.count; i++) {
        const char *sql = strcmp(ring.keys[i].team_id, SERVER_KEY_OWNER) == 0
                              ? "UPDATE server_key SET wrapped = $2 WHERE owner = $1"
                              : "UPDATE team_keys SET wrapped = $2 WHERE team_id = $1";
        r = write_wrapped(store, sql, &ring.keys[i], &first, err);
    }
    return r < 0 ? r : 1;
}

static int commit_and_purge(struct store *store, int result, struct error *err)
{
    result = store_end(store, result, err);
    return result < 0 || store_purge(store, err) < 0 ? err->code : result;
}

int team_keys_rewrap(struct store *store, const struct master_keys *masters, struct error *err)
{
    int r = begin(store, err);
    return r < 0 ? r : commit_and_purge(store, rewrap_all(store, masters, err), err);
}

int team_keys_discard(struct store *store, struct error *err)
{
    static const char *const statements[] = {"DELETE FROM secrets", "DELETE FROM team_keys",
                                             "DELETE FROM server_key", "DELETE FROM vault"};

    int r = store_begin(store, err);
    if (r < 0)
        return r;
    for (size_t i = 0; r >= 0 && i < ARRAY_SIZE(statements); i++)
        r = store_run(store, statements[i], NULL, err);
    return commit_and_purge(store, r < 0 ? r : 0, err);
}
