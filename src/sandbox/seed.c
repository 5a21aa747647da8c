#include "sandbox/seed.h"

#include <errno.h>
#include <fcntl.h>
#include <sodium.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/random.h"

#define SEED_FORMAT "areia-seed-1 "
#define SEED_FILE_SIZE (sizeof SEED_FORMAT + SEED_TEXT_SIZE)

static int write_new(const char *path, struct error *err)
{
    char text[SEED_FILE_SIZE] = SEED_FORMAT;

    random_text(text + strlen(SEED_FORMAT), SEED_TEXT_SIZE, RANDOM_HEX);
    text[strlen(text)] = '\n';
    int r = file_replace(path, slice_of(text), 0600, true, err);
    sodium_memzero(text, sizeof text);
    return r;
}

static bool parse(struct slice text, struct seed *seed)
{
    size_t size = 0;

    return slice_take_prefix(&text, SEED_FORMAT) &&
           sodium_hex2bin(seed->bytes, sizeof seed->bytes, text.ptr, text.len, "\n", &size, NULL) ==
               0 &&
           size == sizeof seed->bytes;
}

int seed_load(const char *data_dir, struct seed *ret_seed, struct error *err)
{
    _auto_free_ char *path = xasprintf("%s/seed", data_dir);
    _auto_free_ char *lock_path = xasprintf("%s.lock", path);
    char text[SEED_FILE_SIZE + 1];

    if (sodium_init() < 0)
        return fail(err, -EIO, "libsodium does not start");

    /* A server and `areia env` may both be the first. */
    _auto_close_ int turn = open(lock_path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (turn < 0 || flock(turn, LOCK_EX) < 0)
        return fail_errno(err, "lock %s", lock_path);

    int r = access(path, F_OK) < 0 && errno == ENOENT ? write_new(path, err) : 0;
    if (r == 0)
        r = file_read_text(AT_FDCWD, path, text, sizeof text, err);
    if (r == 0 && !parse(slice_of(text), ret_seed))
        r = fail(err, -EBADMSG, "%s is damaged, or is from a newer release", path);
    sodium_memzero(text, sizeof text);
    return r;
}

void seed_wipe(struct seed *seed)
{
    sodium_memzero(seed, sizeof *seed);
}

static void hash(const struct seed *seed, struct slice input, struct seed *ret_child)
{
    crypto_generichash(ret_child->bytes, sizeof ret_child->bytes, (const unsigned char *)input.ptr,
                       input.len, seed->bytes, sizeof seed->bytes);
}

void seed_derive(const struct seed *seed, const char *purpose, struct seed *ret_child)
{
    hash(seed, slice_of(purpose), ret_child);
}

void seed_derive_text(const struct seed *seed, const char *purpose, struct slice subject,
                      char ret_hex[static SEED_TEXT_SIZE])
{
    _auto_wipe_seed_ struct seed key, digest;

    seed_derive(seed, purpose, &key);
    hash(&key, subject, &digest);
    sodium_bin2hex(ret_hex, SEED_TEXT_SIZE, digest.bytes, sizeof digest.bytes);
}
