/* A shelf is a folder of the bucket that holds the versions of one sparse file, under one key:
 *
 *     v1/SHELF/SERIAL-DIGEST     a chunk or a manifest: a nonce, then XChaCha20-Poly1305
 *
 * DIGEST is a keyed BLAKE2b of the plain bytes, and an object opens only under its own name. A
 * version shares the chunks that the one before it had, and stores the others under its own serial.
 * So a name that the current version has dropped is never needed again: sweeping takes no lock, and
 * a request that lands late does no harm. */
#pragma once

#include "objects/bucket.h"
#include "objects/manifest.h"

#define SHELF_ID_SIZE 27
#define SHELF_KEY_SIZE 32

struct shelf {
    struct bucket *bucket;
    char id[SHELF_ID_SIZE];
    uint8_t key[SHELF_KEY_SIZE];
};

/* Whoever keeps this safe can trust nothing else. The serial is 0 before the first version. */
struct version {
    uint32_t serial, chunk_count;
    uint8_t digest[CHUNK_DIGEST_SIZE]; /* of its manifest */
};

/* Stores the file as the successor of `current`. Of several successors, only one may be kept. */
int shelf_store(const struct shelf *shelf, const struct version *current, int fd,
                struct version *ret_next, struct error *err);
/* Fills an empty file. -EUCLEAN if any object is missing or was changed. */
int shelf_load(const struct shelf *shelf, const struct version *version, int fd, struct error *err);

/* Deletes what neither `current` nor a successor can need. With NULL: everything. */
int shelf_sweep(const struct shelf *shelf, const struct version *current, struct error *err);
