/* What one version of a file is made of. No I/O. Format 1, with big-endian numbers:
 *
 *     "areia-m1"   size (8 bytes)   then for each chunk that is not all zeroes, in order:
 *     index (4)    serial (4)       digest (32)
 *
 * `serial` is that of the version which first stored the chunk. */
#pragma once

#include "base/buffer.h"

#define CHUNK_SIZE MIB
#define CHUNK_DIGEST_SIZE 32
#define MANIFEST_CHUNKS_MAX ((size_t)1 << 20)
#define MANIFEST_BYTES(chunks) (16 + ((chunks) * (8 + CHUNK_DIGEST_SIZE)))

struct chunk {
    uint32_t index, serial;
    uint8_t digest[CHUNK_DIGEST_SIZE];
};

struct chunk_list {
    uint64_t size; /* of the file */
    size_t count;
    struct chunk *chunks;
};

#define _auto_chunk_list_ _cleanup_(chunk_list_free)
void chunk_list_free(struct chunk_list *list);

bool manifest_encode(const struct chunk_list *list, struct buffer *bytes);
/* -EBADMSG, or -EPROTO for a later format. */
int manifest_decode(struct slice bytes, struct chunk_list *ret_list, struct error *err);

/* A list must be sorted before it is searched, and can then no longer be encoded. */
void chunk_list_sort(struct chunk_list *list);
const struct chunk *chunk_list_find(const struct chunk_list *list,
                                    const uint8_t digest[static CHUNK_DIGEST_SIZE]);
