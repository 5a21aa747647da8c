/* What the supervisor and its callers tell each other of layers. */
#pragma once

#include <stdint.h>

#define LAYER_ID_SIZE 65 /* 64 of [0-9a-f], NUL */
#define LAYER_HOLDER_SIZE 64
#define TEMPLATE_NAME_SIZE 64
#define TEMPLATE_PIN_SIZE 128
#define TEMPLATE_LAYERS_MAX 490 /* with its parent's; the kernel stacks 500 */

struct layer {
    char id[LAYER_ID_SIZE];
    uint64_t bytes; /* of disk, about */
};

struct template_definition {
    /* A default template, which is pinned as it is now; or a defined one; or "" for neither. */
    char parent[TEMPLATE_NAME_SIZE];
    /* For a build's step: it is quick to define, has no pool, and may not survive a power cut. */
    uint32_t transient;
    uint32_t layer_count;
    char layers[TEMPLATE_LAYERS_MAX][LAYER_ID_SIZE]; /* the lowest first */
};

struct layer_order {
    char id[LAYER_ID_SIZE];
    char holder[LAYER_HOLDER_SIZE];
    uint32_t trusted;
    uint32_t quota_mb; /* these two as in a layer_claim */
    int64_t busy_since_ms;
};
