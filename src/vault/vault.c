#include "vault/vault.h"

#include <assert.h>
#include <errno.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>

#include "base/thread.h"
#include "vault/server_key.h"

/* Sealed bytes are this version, a random nonce, then XChaCha20-Poly1305 of the plain bytes. */
#define SEALED_VERSION 1
#define NONCE_SIZE crypto_aead_xchacha20poly1305_ietf_NPUBBYTES
#define TAG_SIZE crypto_aead_xchacha20poly1305_ietf_ABYTES

static_assert(VAULT_OVERHEAD == 1 + NONCE_SIZE + TAG_SIZE, "the header states the overhead");
static_assert(TEAM_KEY_SIZE == crypto_aead_xchacha20poly1305_ietf_KEYBYTES, "keys fit the cipher");

struct vault {
    struct store *store;
    pthread_mutex_t lock; /* for `ring`; taken before the store's */
    struct keyring ring;
};

int vault_open(struct store *store, const struct master_keys *keys, struct vault **ret_vault,
               struct error *err)
{
    struct vault *vault = xcalloc(1, sizeof *vault);

    *vault = (struct vault){.store = store, .lock = PTHREAD_MUTEX_INITIALIZER};
    if (team_keys_load(store, keys, &vault->ring, err) < 0) {
        vault_close(vault);
        return fail_context(err, "open the vault");
    }
    *ret_vault = vault;
    return 0;
}

void vault_close(struct vault *vault)
{
    if (vault)
        keyring_free(&vault->ring);
    free(vault);
}

struct store *vault_store(struct vault *vault)
{
    return vault->store;
}

static const struct team_key *find_key(const struct vault *vault, const char *team_id)
{
    for (size_t i = 0; i < vault->ring.count; i++)
        if (strcmp(vault->ring.keys[i].team_id, team_id) == 0)
            return &vault->ring.keys[i];
    return NULL;
}

/* Returns 1 if the ring has the team's key now, and 0 if nobody has made one. */
static int have_key(struct vault *vault, const char *team_id, struct error *err)
{
    if (find_key(vault, team_id))
        return 1;
    return team_key_fetch(vault->store, team_id, find_key(vault, SERVER_KEY_OWNER), &vault->ring,
                          err);
}

/* Another node may be making it too. */
static int ensure_key(struct vault *vault, const char *team_id, struct error *err)
{
    int r =
        have_key(vault, team_id, err) ?: team_key_create(vault->store, team_id, &vault->ring, err);

    return r == -EEXIST ? have_key(vault, team_id, err) ?: r : r;
}

/* The additional data, which ties sealed bytes to their format and their place. */
static char *describe(const char *team_id, const char *purpose)
{
    return xasprintf("%d %s %s", SEALED_VERSION, team_id, purpose);
}

int vault_seal(struct vault *vault, const char *team_id, const char *purpose, struct slice plain,
               struct buffer *sealed, struct error *err)
{
    _auto_free_ char *context = describe(team_id, purpose);
    unsigned char *room = (unsigned char *)buffer_reserve(sealed, plain.len + VAULT_OVERHEAD);
    if (!room)
        return fail(err, -EFBIG, "%s is too large to store", purpose);

    WITH_LOCK(&vault->lock);
    if (ensure_key(vault, team_id, err) < 0)
        return fail_context(err, "make the team's key");

    room[0] = SEALED_VERSION;
    randombytes_buf(room + 1, NONCE_SIZE);
    crypto_aead_xchacha20poly1305_ietf_encrypt(
        room + 1 + NONCE_SIZE, NULL, (const unsigned char *)plain.ptr, plain.len,
        (unsigned char *)context, strlen(context), NULL, room + 1, find_key(vault, team_id)->bytes);
    buffer_commit(sealed, plain.len + VAULT_OVERHEAD);
    return 0;
}

int vault_unseal(struct vault *vault, const char *team_id, const char *purpose, struct slice sealed,
                 struct buffer *plain, struct error *err)
{
    _auto_free_ char *context = describe(team_id, purpose);
    struct slice nonce;
    uint32_t version;

    if (!slice_take_be(&sealed, 1, &version) || version != SEALED_VERSION ||
        !slice_take(&sealed, NONCE_SIZE, &nonce) || sealed.len < TAG_SIZE)
        return fail(err, -EBADMSG, "%s is stored in an unknown format", purpose);

    unsigned char *room = (unsigned char *)buffer_reserve(plain, sealed.len - TAG_SIZE);
    if (!room)
        return fail(err, -EFBIG, "%s is too large to read", purpose);

    WITH_LOCK(&vault->lock);
    if (have_key(vault, team_id, err) < 0)
        return err->code;

    const struct team_key *key = find_key(vault, team_id);
    if (!key || crypto_aead_xchacha20poly1305_ietf_decrypt(
                    room, NULL, NULL, (const unsigned char *)sealed.ptr, sealed.len,
                    (unsigned char *)context, strlen(context), (const unsigned char *)nonce.ptr,
                    key->bytes) != 0)
        return fail(err, -EBADMSG, "%s is damaged, or was sealed with another key", purpose);
    buffer_commit(plain, sealed.len - TAG_SIZE);
    return 0;
}

static void copy_server_key(struct vault *vault, struct team_key *ret_key)
{
    WITH_LOCK(&vault->lock);

    *ret_key = *find_key(vault, SERVER_KEY_OWNER);
}

int vault_unseal_for_server(struct vault *vault, const char *purpose, struct slice sealed,
                            struct buffer *plain, struct error *err)
{
    struct team_key key;

    /* A copy, so that the curve's arithmetic holds up nobody. */
    copy_server_key(vault, &key);
    int r = server_key_unseal(&key, purpose, sealed, plain, err);
    sodium_memzero(&key, sizeof key);
    return r;
}
