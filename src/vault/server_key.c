#include "vault/server_key.h"

#include <errno.h>
#include <sodium.h>
#include <string.h>

#include "vault/key_pair.h"

/* Sealed bytes are this version, then a sealed box of the purpose, a NUL and the plain bytes. */
#define SEALED_VERSION 1

int server_key_publish(struct store *store, const struct team_key *key, struct error *err)
{
    _auto_wipe_pair_ struct key_pair pair = {0};

    crypto_box_seed_keypair(pair.public, pair.secret, key->bytes);
    return store_run(store, "UPDATE server_key SET public_key = $1",
                     STORE_ARGS(STORE_BLOB(pair.public, sizeof pair.public)), err);
}

int server_key_seal(struct store *store, const char *purpose, struct slice plain,
                    struct buffer *sealed, struct error *err)
{
    _auto_wipe_buffer_ struct buffer labelled = BUFFER(strlen(purpose) + 1 + plain.len);
    _auto_rows_ struct store_rows rows = {0};

    if (store_query(store, "SELECT public_key FROM server_key", NULL, &rows, err) < 0)
        return err->code;
    if (rows.count == 0)
        return fail(err, -ENOKEY, "the vault is not set up yet; start the server once");

    buffer_reserve(&labelled, labelled.max);
    buffer_append(&labelled, (struct slice){purpose, strlen(purpose) + 1});
    buffer_append(&labelled, plain);

    struct slice public = store_row(&rows, 0)->bytes;
    size_t size = 1 + crypto_box_SEALBYTES + labelled.len;
    unsigned char *room = (unsigned char *)buffer_reserve(sealed, size);
    if (!room)
        return fail(err, -EFBIG, "%s is too large to store", purpose);

    room[0] = SEALED_VERSION;
    if (sodium_init() < 0 || public.len != crypto_box_PUBLICKEYBYTES ||
        crypto_box_seal(room + 1, (unsigned char *)labelled.data, labelled.len,
                        (const unsigned char *)public.ptr) != 0)
        return fail(err, -EBADMSG, "the vault's record of the server's key is damaged");
    buffer_commit(sealed, size);
    return 0;
}

int server_key_unseal(const struct team_key *key, const char *purpose, struct slice sealed,
                      struct buffer *plain, struct error *err)
{
    _auto_wipe_buffer_ struct buffer labelled = BUFFER(sealed.len);
    _auto_wipe_pair_ struct key_pair pair = {0};
    struct slice label;
    uint32_t version;

    if (!slice_take_be(&sealed, 1, &version) || version != SEALED_VERSION ||
        sealed.len < crypto_box_SEALBYTES)
        return fail(err, -EBADMSG, "%s is stored in an unknown format", purpose);

    crypto_box_seed_keypair(pair.public, pair.secret, key->bytes);
    if (crypto_box_seal_open((unsigned char *)buffer_reserve(&labelled, sealed.len),
                             (const unsigned char *)sealed.ptr, sealed.len, pair.public,
                             pair.secret) == 0)
        buffer_commit(&labelled, sealed.len - crypto_box_SEALBYTES);

    struct slice rest = buffer_slice(&labelled);
    if (!slice_take_until(&rest, '\0', &label) || !slice_is(label, purpose))
        return fail(err, -EBADMSG, "%s is damaged, or was sealed with another key", purpose);
    return buffer_append(plain, rest) ? 0 : fail(err, -EFBIG, "%s is too large to read", purpose);
}
