/* Turns a layer's tar stream into an overlay's lower layer. */
#pragma once

#include <stdint.h>

#include "base/buffer.h"
#include "contract/unpacker.h"

#define LAYER_ENTRIES_MAX 2000000
#define LAYER_NOBODY 65534 /* owns the files whose ids a sandbox does not have */

struct extracted {
    uint64_t bytes;
    /* The folders that hide those below them, each ended by NUL. Only root can mark them. */
    struct buffer opaque;
};

/* Errors are as for supervisor_layer_unpack(). `result->opaque` needs its ceiling. */
int layer_extract(int tar_fd, int tree_fd, const struct extract_limits *limits,
                  struct extracted *result, struct error *err);
