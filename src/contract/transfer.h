/* What the supervisor and its callers tell each other of things that move between nodes. */
#pragma once

#include "contract/layer.h"

#define TRANSFER_STAMP_SIZE TEMPLATE_PIN_SIZE
#define VOUCHER_SIZE LAYER_ID_SIZE /* see supervisor/node/voucher.h; it travels in a layer's id */
#define STAMP_OF_MOUNTED 'm'       /* its first letter */

/* A saved VM fits only the very disk that its node made of the template. So in its outline that
 * disk stands in for a default template, and `base` is what it was made of. */
struct root_outline {
    char name[TEMPLATE_NAME_SIZE]; /* empty if it is only a default template */
    char base[TEMPLATE_NAME_SIZE]; /* the default template; empty if there is none */
    /* Nodes on which this is equal have the same files in it. */
    char base_identity[TEMPLATE_PIN_SIZE + 48];
    uint32_t layer_count;
    char layers[TEMPLATE_LAYERS_MAX][LAYER_ID_SIZE]; /* the lowest first */
};
