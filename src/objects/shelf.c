#include "objects/shelf.h"

#include <errno.h>
#include <inttypes.h>
#include <sodium.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/thread.h"

#define FOLDER "v1/%s/"
#define NAME_SIZE (sizeof FOLDER + SHELF_ID_SIZE + sizeof "4294967295-" + (2 * CHUNK_DIGEST_SIZE))
#define NONCE_SIZE crypto_aead_xchacha20poly1305_ietf_NPUBBYTES
#define SEAL_OVERHEAD (NONCE_SIZE + crypto_aead_xchacha20poly1305_ietf_ABYTES)
#define CREW_SIZE 4
#define HELPERS_MAX 16 /* in the process; each holds two chunks */

enum subkey {
    SUBKEY_NAMES = 1,
    SUBKEY_CONTENTS,
};

/* The threads that move one file, each taking the next chunk. */
struct crew {
    const struct shelf *shelf;
    int fd;
    struct chunk_list *list;
    const struct chunk_list *known; /* these two are for storing */
    uint32_t serial;
    int (*move)(const struct crew *crew, struct chunk *chunk, struct buffer *plain,
                struct error *err);

    _Atomic size_t next;
    _Atomic bool has_failed;
    struct error failure;
};

static void derive(const struct shelf *shelf, enum subkey which, uint8_t ret_key[static 32])
{
    crypto_kdf_derive_from_key(ret_key, 32, which, "areiashf", shelf->key);
}

static void take_digest(const struct shelf *shelf, struct slice plain, struct chunk *chunk)
{
    uint8_t key[32];

    derive(shelf, SUBKEY_NAMES, key);
    crypto_generichash(chunk->digest, sizeof chunk->digest, (const uint8_t *)plain.ptr, plain.len,
                       key, sizeof key);
    sodium_memzero(key, sizeof key);
}

static size_t name_of(const struct shelf *shelf, const struct chunk *chunk,
                      char name[static NAME_SIZE])
{
    char hex[(2 * CHUNK_DIGEST_SIZE) + 1];

    sodium_bin2hex(hex, sizeof hex, chunk->digest, sizeof chunk->digest);
    return (size_t)snprintf(name, NAME_SIZE, FOLDER "%" PRIu32 "-%s", shelf->id, chunk->serial,
                            hex);
}

static int put(const struct shelf *shelf, const struct chunk *chunk, struct slice plain,
               struct error *err)
{
    _auto_free_ uint8_t *sealed = xreallocarray(NULL, plain.len + SEAL_OVERHEAD, 1);
    char name[NAME_SIZE];
    size_t name_length = name_of(shelf, chunk, name);
    uint8_t key[32];

    derive(shelf, SUBKEY_CONTENTS, key);
    randombytes_buf(sealed, NONCE_SIZE);
    crypto_aead_xchacha20poly1305_ietf_encrypt(sealed + NONCE_SIZE, NULL,
                                               (const uint8_t *)plain.ptr, plain.len,
                                               (uint8_t *)name, name_length, NULL, sealed, key);
    sodium_memzero(key, sizeof key);
    return bucket_put(shelf->bucket, name,
                      (struct slice){(const char *)sealed, plain.len + SEAL_OVERHEAD}, err);
}

static bool unseal(const struct shelf *shelf, const char *name, struct slice sealed,
                   struct buffer *plain)
{
    struct slice nonce;
    uint8_t key[32];

    if (sealed.len < SEAL_OVERHEAD)
        return false;

    size_t length = sealed.len - SEAL_OVERHEAD;
    slice_take(&sealed, NONCE_SIZE, &nonce);
    derive(shelf, SUBKEY_CONTENTS, key);
    int r = crypto_aead_xchacha20poly1305_ietf_decrypt(
        (uint8_t *)buffer_reserve(plain, length), NULL, NULL, (const uint8_t *)sealed.ptr,
        sealed.len, (const uint8_t *)name, strlen(name), (const uint8_t *)nonce.ptr, key);
    sodium_memzero(key, sizeof key);
    buffer_commit(plain, r == 0 ? length : 0);
    return r == 0;
}

/* `plain` is empty, and its ceiling bounds the object. */
static int get(const struct shelf *shelf, const struct chunk *chunk, struct buffer *plain,
               struct error *err)
{
    _auto_buffer_ struct buffer sealed = BUFFER(plain->max + SEAL_OVERHEAD);
    char name[NAME_SIZE];

    name_of(shelf, chunk, name);
    int r = bucket_get(shelf->bucket, name, &sealed, err);
    if (r == -ENOENT)
        return fail(err, -EUCLEAN, "the object store has lost %s", name);
    if (r == -EFBIG || (r == 0 && !unseal(shelf, name, buffer_slice(&sealed), plain)))
        return fail(err, -EUCLEAN, "%s was changed in the object store", name);
    return r;
}

static struct chunk manifest_of(const struct version *version)
{
    struct chunk chunk = {.serial = version->serial};

    memcpy(chunk.digest, version->digest, sizeof chunk.digest);
    return chunk;
}

static int get_manifest(const struct shelf *shelf, const struct version *version,
                        struct chunk_list *ret_list, struct error *err)
{
    _auto_buffer_ struct buffer bytes = BUFFER(MANIFEST_BYTES((size_t)version->chunk_count));
    const struct chunk chunk = manifest_of(version);

    if (version->serial == 0)
        return 0;
    return get(shelf, &chunk, &bytes, err) ?: manifest_decode(buffer_slice(&bytes), ret_list, err);
}

static void *work(void *context)
{
    _auto_buffer_ struct buffer plain = BUFFER(CHUNK_SIZE);
    struct crew *crew = context;
    struct error err;

    for (size_t i; !crew->has_failed && (i = crew->next++) < crew->list->count;) {
        buffer_clear(&plain);
        if (crew->move(crew, &crew->list->chunks[i], &plain, &err) < 0 &&
            !atomic_exchange(&crew->has_failed, true))
            crew->failure = err;
    }
    return NULL;
}

static int run_crew(struct crew *crew, struct error *err)
{
    static _Atomic int helpers_at_work;
    pthread_t helpers[CREW_SIZE - 1];
    size_t count = 0;

    for (; count < ARRAY_SIZE(helpers) && count + 1 < crew->list->count; count++) {
        if (++helpers_at_work > HELPERS_MAX || thread_start(work, crew, &helpers[count]) < 0) {
            helpers_at_work--;
            break;
        }
    }
    work(crew);
    for (; count > 0; helpers_at_work--)
        pthread_join(helpers[--count], NULL);

    if (!crew->has_failed)
        return 0;
    *err = crew->failure;
    return err->code;
}

static size_t without_final_zeroes(const char *bytes, size_t length)
{
    static const char zeroes[4096];

    while (length >= sizeof zeroes &&
           memcmp(bytes + length - sizeof zeroes, zeroes, sizeof zeroes) == 0)
        length -= sizeof zeroes;
    return length;
}

/* A chunk of zeroes keeps the serial 0. */
static int store_chunk(const struct crew *crew, struct chunk *chunk, struct buffer *plain,
                       struct error *err)
{
    uint64_t offset = (uint64_t)chunk->index * CHUNK_SIZE;
    size_t length = MIN(CHUNK_SIZE, crew->list->size - offset);
    char *room = buffer_reserve(plain, length);

    if (pread(crew->fd, room, length, (off_t)offset) != (ssize_t)length)
        return fail(err, -EIO, "the file to store cannot be read");

    const struct slice bytes = {room, without_final_zeroes(room, length)};
    if (bytes.len == 0)
        return 0;
    take_digest(crew->shelf, bytes, chunk);

    const struct chunk *same = chunk_list_find(crew->known, chunk->digest);
    chunk->serial = same ? same->serial : crew->serial;
    return same ? 0 : put(crew->shelf, chunk, bytes, err);
}

/* Lists the chunks that are not wholly in a hole. */
static int survey(int fd, struct chunk_list *list, struct error *err)
{
    struct stat file;

    if (fstat(fd, &file) < 0)
        return fail_errno(err, "look at the file to store");
    list->size = (uint64_t)file.st_size;
    list->chunks =
        xcalloc(MIN(list->size / CHUNK_SIZE + 1, MANIFEST_CHUNKS_MAX), sizeof *list->chunks);

    for (off_t at = 0; (at = lseek(fd, at, SEEK_DATA)) >= 0;) {
        uint32_t index = (uint32_t)((uint64_t)at / CHUNK_SIZE);

        if (list->count == MANIFEST_CHUNKS_MAX || at >= file.st_size)
            return fail(err, -EFBIG, "the object store takes at most 1 TiB of one image's data");
        list->chunks[list->count++].index = index;
        at = (off_t)(((uint64_t)index + 1) * CHUNK_SIZE);
    }
    return errno == ENXIO ? 0 : fail_errno(err, "read the file to store");
}

static void drop_zeroes(struct chunk_list *list)
{
    size_t kept = 0;

    for (size_t i = 0; i < list->count; i++)
        if (list->chunks[i].serial != 0)
            list->chunks[kept++] = list->chunks[i];
    list->count = kept;
}

int shelf_store(const struct shelf *shelf, const struct version *current, int fd,
                struct version *ret_next, struct error *err)
{
    _auto_buffer_ struct buffer bytes = BUFFER(MANIFEST_BYTES(MANIFEST_CHUNKS_MAX));
    _auto_chunk_list_ struct chunk_list known = {0}, list = {0};
    struct chunk manifest = {.serial = current->serial + 1};
    struct crew crew = {shelf, fd, &list, &known, manifest.serial, store_chunk};

    /* Where the last manifest is damaged, a version that shares nothing mends the shelf. */
    int r = get_manifest(shelf, current, &known, err);
    if (r < 0 && r != -EUCLEAN)
        return r;
    chunk_list_sort(&known);
    if (survey(fd, &list, err) < 0 || run_crew(&crew, err) < 0)
        return err->code;

    drop_zeroes(&list);
    manifest_encode(&list, &bytes);
    take_digest(shelf, buffer_slice(&bytes), &manifest);
    if (put(shelf, &manifest, buffer_slice(&bytes), err) < 0)
        return err->code;
    *ret_next = (struct version){manifest.serial, (uint32_t)list.count};
    memcpy(ret_next->digest, manifest.digest, sizeof manifest.digest);
    return 0;
}

static int load_chunk(const struct crew *crew, struct chunk *chunk, struct buffer *plain,
                      struct error *err)
{
    off_t offset = (off_t)((uint64_t)chunk->index * CHUNK_SIZE);

    if (get(crew->shelf, chunk, plain, err) < 0)
        return err->code;
    errno = ENOSPC; /* for a short write */
    if (pwrite(crew->fd, plain->data, plain->len, offset) != (ssize_t)plain->len)
        return fail_errno(err, "write what was fetched");
    return 0;
}

int shelf_load(const struct shelf *shelf, const struct version *version, int fd, struct error *err)
{
    _auto_chunk_list_ struct chunk_list list = {0};
    struct crew crew = {shelf, fd, &list, .move = load_chunk};

    if (get_manifest(shelf, version, &list, err) < 0)
        return err->code;
    if (ftruncate(fd, (off_t)list.size) < 0)
        return fail_errno(err, "write what was fetched");
    return run_crew(&crew, err);
}

struct sweep {
    const struct version *current;
    struct chunk_list needed;
};

static bool is_litter(struct slice name, void *context)
{
    const struct sweep *sweep = context;
    uint8_t digest[CHUNK_DIGEST_SIZE];
    struct slice number;
    int64_t serial;
    size_t length;

    if (!slice_take_until(&name, '-', &number) || !slice_to_int(number, 1, UINT32_MAX, &serial) ||
        sodium_hex2bin(digest, sizeof digest, name.ptr, name.len, NULL, &length, NULL) < 0 ||
        length != sizeof digest)
        return false;
    if (!sweep->current)
        return true;
    if (serial > sweep->current->serial ||
        memcmp(digest, sweep->current->digest, sizeof digest) == 0)
        return false;

    /* Within a version, equal digests have equal serials. */
    const struct chunk *needed = chunk_list_find(&sweep->needed, digest);
    return !needed || needed->serial != serial;
}

int shelf_sweep(const struct shelf *shelf, const struct version *current, struct error *err)
{
    _auto_free_ char *folder = xasprintf(FOLDER, shelf->id);
    _auto_chunk_list_ struct chunk_list needed = {0};

    if (current && get_manifest(shelf, current, &needed, err) < 0)
        return err->code;
    chunk_list_sort(&needed);
    return bucket_sweep(shelf->bucket, folder, is_litter, &(struct sweep){current, needed}, err);
}
