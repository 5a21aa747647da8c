/* Between the supervisor and the confined process in which a layer is extracted. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "base/memory.h"

#define WHITEOUT_PREFIX ".wh."
#define WHITEOUT_OPAQUE ".wh..wh..opq"
#define OPAQUE_MAX (8 * MIB)

struct extract_limits {
    uint64_t bytes;
    uint64_t reserve_bytes; /* of the disk, to keep free */
};

enum {
    UNPACKER_FD_INPUT,
    UNPACKER_FD_TREE = 3,
    UNPACKER_FD_REPORT,
    UNPACKER_FD_EMPTY,
    UNPACKER_FD_COUNT
};

/* In shared memory, and not to be believed. */
struct unpacker_report {
    struct extract_limits limits;
    struct error error;
    uint64_t bytes;
    size_t opaque_length;
    char opaque[OPAQUE_MAX];
};

/* NULL on failure. */
struct unpacker_report *unpacker_map_report(int fd);

/* Whether a layer keeps an extended attribute of this name. */
bool layer_keeps_xattr(const char *name);
