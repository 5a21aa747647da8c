/* Turns a layer's tar stream into an overlay's lower layer. This is the parser, so it runs in the
 * confined process that unpack.c makes. */
#pragma once

#include <stdint.h>

#include "base/buffer.h"

#define WHITEOUT_PREFIX ".wh."
#define WHITEOUT_OPAQUE ".wh..wh..opq"
#define LAYER_ENTRIES_MAX 2000000
#define LAYER_NOBODY 65534 /* owns the files whose ids a sandbox does not have */

struct extract_limits {
    uint64_t bytes;
    uint64_t reserve_bytes; /* of the disk, to keep free */
};

struct extracted {
    uint64_t bytes;
    /* The folders that hide those below them, each ended by NUL. Only root can mark them. */
    struct buffer opaque;
};

/* Whether a layer keeps an extended attribute of this name. */
bool layer_keeps_xattr(const char *name);

/* Errors are as for supervisor_layer_unpack(). `result->opaque` needs its ceiling. */
int layer_extract(int tar_fd, int tree_fd, const struct extract_limits *limits,
                  struct extracted *result, struct error *err);
