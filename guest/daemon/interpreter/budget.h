/* One allowance for the large things that all cells hold in the guest's memory: their requests
 * and their results. */
#pragma once

#include <stdbool.h>

#include "base/memory.h"

#define BUDGET_SIZE (72 * MIB)
/* So that ordinary cells run while a large one holds the rest. */
#define BUDGET_EXEMPT (128 * KIB)

/* Starts zeroed. */
struct claim {
    size_t charged;
};

#define _auto_claim_ _cleanup_(claim_release)

/* False, with the claim as it was, if there is no room for `size` bytes. */
bool claim_resize(struct claim *claim, size_t size);
void claim_release(struct claim *claim);
