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
#include "store/snapshot.h"
#include "store/store.h"

char *seed_generate(char text[static SEED_FILE_SIZE])
{
    char *digits = stpcpy(text, SEED_FORMAT);

    random_text(digits, SEED_TEXT_SIZE, RANDOM_HEX);
    memcpy(digits + strlen(digits), "\n", 2);
    return text;
}

static int write_new(const char *path, struct error *err)
{
    char text[SEED_FILE_SIZE];

    seed_generate(text);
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

static bool has_store(const char *data_dir)
{
    _auto_free_ char *file = xasprintf("%s/store/" STORE_FILE, data_dir);
    _auto_free_ char *link = xasprintf("%s/store/" STORE_LINK, data_dir);

    return access(file, F_OK) == 0 || access(link, F_OK) == 0;
}

int seed_install(const char *path, const char *data_dir, struct error *err)
{
    _auto_free_ char *target = xasprintf("%s/seed", data_dir);
    _auto_wipe_buffer_ struct buffer text = BUFFER(KIB);
    _auto_wipe_seed_ struct seed given = {0}, own = {0};

    buffer_reserve(&text, text.max);
    if (file_read(AT_FDCWD, path, &text, err) < 0)
        return fail_context(err, "--seed-file");

    struct slice line = buffer_slice(&text);
    slice_take_prefix(&line, "\xef\xbb\xbf");
    line = slice_trim(line);
    if (!parse(line, &given))
        return fail(err, -EINVAL, "%s is not a seed, as `areia node seed` prints one", path);
    if (!has_store(data_dir) || access(target, F_OK) < 0)
        return file_replace(target, line, 0600, true, err);
    if (seed_load(data_dir, &own, err) < 0)
        return err->code;
    if (sodium_memcmp(&given, &own, sizeof own) != 0)
        return fail(err, -EKEYREJECTED, "%s is not the seed that %s has been using", path,
                    data_dir);
    return 0;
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
