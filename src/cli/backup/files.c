#include "cli/backup/backup.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <sodium.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"

#define BLOCK_BYTES ((off_t)64 << 10)

static void hash_number(crypto_generichash_state *state, off_t number)
{
    uint64_t bytes = htole64((uint64_t)number);

    crypto_generichash_update(state, (const unsigned char *)&bytes, sizeof bytes);
}

/* Each block that is not all zeroes, after its offset. Fails with errno set. */
static bool hash_blocks(crypto_generichash_state *state, int fd)
{
    static const unsigned char zeroes[BLOCK_BYTES];
    unsigned char block[BLOCK_BYTES];

    for (off_t at = 0; (at = lseek(fd, at, SEEK_DATA)) >= 0; at += BLOCK_BYTES) {
        at -= at % BLOCK_BYTES;
        ssize_t size = pread(fd, block, sizeof block, at);
        if (size < 0)
            return false;
        if (memcmp(block, zeroes, (size_t)size) != 0) {
            hash_number(state, at);
            crypto_generichash_update(state, block, (size_t)size);
        }
    }
    return errno == ENXIO;
}

int backup_digest(const char *path, json_t **ret_digest, struct error *err)
{
    unsigned char digest[crypto_generichash_BYTES];
    char hex[2 * sizeof digest + 1];
    crypto_generichash_state state;
    struct stat file;

    crypto_generichash_init(&state, NULL, 0, sizeof digest);
    _auto_close_ int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &file) < 0 || !hash_blocks(&state, fd))
        return fail_errno(err, "read %s", path);
    hash_number(&state, file.st_size);
    crypto_generichash_final(&state, digest, sizeof digest);

    *ret_digest = json_string(sodium_bin2hex(hex, sizeof hex, digest, sizeof digest));
    return 0;
}

int backup_check_file(const char *path, const json_t *digest, struct error *err)
{
    _auto_json_ json_t *found = NULL;

    if (backup_digest(path, &found, err) < 0)
        return err->code;
    return json_equal(found, digest) ? 0 : fail(err, -EUCLEAN, "%s is damaged", path);
}

int backup_require_empty(const char *folder, const char *tolerated, struct error *err)
{
    _auto_closedir_ DIR *directory = opendir(folder);
    if (!directory)
        return fail_errno(err, "open %s", folder);

    for (const char *name; (name = directory_next(directory));)
        if (strcmp(name, "lost+found") != 0 && !slice_is(slice_of(tolerated), name))
            return fail(err, -ENOTEMPTY, "%s is not empty; give a new folder", folder);
    return 0;
}
