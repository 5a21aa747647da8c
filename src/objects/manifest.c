#include "objects/manifest.h"

#include <endian.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define FAMILY "areia-m"
#define VERSION "1"

void chunk_list_free(struct chunk_list *list)
{
    free(list->chunks);
    *list = (struct chunk_list){0};
}

static void append_number(struct buffer *bytes, uint32_t number)
{
    buffer_append(bytes, (struct slice){(const char *)&(uint32_t){htobe32(number)}, 4});
}

bool manifest_encode(const struct chunk_list *list, struct buffer *bytes)
{
    buffer_append(bytes, SLICE(FAMILY VERSION));
    append_number(bytes, (uint32_t)(list->size >> 32));
    append_number(bytes, (uint32_t)list->size);
    for (size_t i = 0; i < list->count; i++) {
        const struct chunk *chunk = &list->chunks[i];

        append_number(bytes, chunk->index);
        append_number(bytes, chunk->serial);
        buffer_append(bytes, (struct slice){(const char *)chunk->digest, sizeof chunk->digest});
    }
    return !bytes->overflowed;
}

static bool take_chunk(struct slice *bytes, struct chunk *ret_chunk)
{
    struct slice digest;

    if (!slice_take_be(bytes, 4, &ret_chunk->index) ||
        !slice_take_be(bytes, 4, &ret_chunk->serial) ||
        !slice_take(bytes, CHUNK_DIGEST_SIZE, &digest))
        return false;
    memcpy(ret_chunk->digest, digest.ptr, digest.len);
    return true;
}

int manifest_decode(struct slice bytes, struct chunk_list *ret_list, struct error *err)
{
    _auto_chunk_list_ struct chunk_list list = {0};
    uint32_t high, low;

    if (slice_starts_with(bytes, FAMILY) && !slice_starts_with(bytes, FAMILY VERSION))
        return fail(err, -EPROTO, "it was stored by a newer Areia");
    if (bytes.len > MANIFEST_BYTES(MANIFEST_CHUNKS_MAX) ||
        !slice_take_prefix(&bytes, FAMILY VERSION) || !slice_take_be(&bytes, 4, &high) ||
        !slice_take_be(&bytes, 4, &low) || high > INT32_MAX)
        return fail(err, -EBADMSG, "its manifest is malformed");

    list.size = (uint64_t)high << 32 | low;
    list.chunks = xcalloc((bytes.len / sizeof *list.chunks) + 1, sizeof *list.chunks);
    for (; bytes.len > 0; list.count++) {
        struct chunk *chunk = &list.chunks[list.count];

        if (!take_chunk(&bytes, chunk) || (uint64_t)chunk->index * CHUNK_SIZE >= list.size ||
            (list.count > 0 && chunk->index <= chunk[-1].index))
            return fail(err, -EBADMSG, "its manifest is malformed");
    }
    *ret_list = list;
    list.chunks = NULL;
    return 0;
}

static int compare_digests(const void *a, const void *b)
{
    return memcmp(((const struct chunk *)a)->digest, ((const struct chunk *)b)->digest,
                  CHUNK_DIGEST_SIZE);
}

void chunk_list_sort(struct chunk_list *list)
{
    if (list->count > 0)
        qsort(list->chunks, list->count, sizeof *list->chunks, compare_digests);
}

const struct chunk *chunk_list_find(const struct chunk_list *list,
                                    const uint8_t digest[static CHUNK_DIGEST_SIZE])
{
    struct chunk wanted = {0};

    memcpy(wanted.digest, digest, sizeof wanted.digest);
    return list->count == 0
               ? NULL
               : bsearch(&wanted, list->chunks, list->count, sizeof wanted, compare_digests);
}
