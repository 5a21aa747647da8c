#include "supervisor/node/voucher.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <sodium.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"

#define BLOCK_SIZE (64 * KIB)

static int start_hash(const struct voucher *voucher, crypto_generichash_state *hash,
                      struct error *err)
{
    _auto_free_ char *path = xasprintf("%s/seed", voucher->instance->data);
    _auto_free_ char *subject = xasprintf("areia voucher 1 %s %s", voucher->kind, voucher->name);
    uint8_t key[crypto_generichash_KEYBYTES];
    char text[256];

    if (file_read_text(AT_FDCWD, path, text, sizeof text, err) < 0)
        return err->code = -EIO;

    struct slice seed = slice_trim(slice_of(text));
    crypto_generichash(key, sizeof key, (const uint8_t *)seed.ptr, seed.len, NULL, 0);
    crypto_generichash_init(hash, key, sizeof key, VOUCHER_SIZE / 2);
    crypto_generichash_update(hash, (const uint8_t *)subject, strlen(subject) + 1);
    sodium_memzero(text, sizeof text);
    sodium_memzero(key, sizeof key);
    return 0;
}

static void hash_offset(crypto_generichash_state *hash, off_t offset)
{
    const uint64_t bytes = htobe64((uint64_t)offset);

    crypto_generichash_update(hash, (const uint8_t *)&bytes, sizeof bytes);
}

/* Blocks of zeroes are left out, so that it does not matter which are holes. */
int voucher_make(const struct voucher *voucher, int fd, char ret_text[static VOUCHER_SIZE],
                 struct error *err)
{
    _auto_free_ uint8_t *block = xcalloc(1, BLOCK_SIZE);
    uint8_t digest[VOUCHER_SIZE / 2];
    crypto_generichash_state hash;

    if (start_hash(voucher, &hash, err) < 0)
        return err->code;
    hash_offset(&hash, lseek(fd, 0, SEEK_END));
    for (off_t at = 0; (at = lseek(fd, at, SEEK_DATA)) >= 0; at += (off_t)BLOCK_SIZE) {
        at -= at % (off_t)BLOCK_SIZE;
        if (pread(fd, block, BLOCK_SIZE, at) != (ssize_t)BLOCK_SIZE)
            return fail(err, -EUCLEAN, "the image cannot be read, or is not of whole blocks");
        if (block[0] == 0 && memcmp(block, block + 1, BLOCK_SIZE - 1) == 0)
            continue;
        hash_offset(&hash, at);
        crypto_generichash_update(&hash, block, BLOCK_SIZE);
    }
    if (errno != ENXIO)
        return fail_errno(err, "read the image");
    crypto_generichash_final(&hash, digest, sizeof digest);
    sodium_bin2hex(ret_text, VOUCHER_SIZE, digest, sizeof digest);
    return 0;
}

int voucher_check(const struct voucher *voucher, int fd, struct error *err)
{
    char right[VOUCHER_SIZE];

    if (voucher_make(voucher, fd, right, err) < 0)
        return err->code;
    if (strlen(voucher->given) != sizeof right - 1 ||
        sodium_memcmp(voucher->given, right, sizeof right) != 0)
        return fail(err, -EUCLEAN, "no supervisor of this cluster has vouched for the image");
    return 0;
}
