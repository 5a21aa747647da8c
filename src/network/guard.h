/* The addresses that only the operator can open to sandboxes. */
#pragma once

#include "network/policy.h"

/* NULL if `destination`, which has an address, may be dialled, or else why not. A template's
 * registry may be private, on its own ports and under its own name. */
const char *guard_refusal(const struct ranges *operator_allowed, const struct policy *policy,
                          const struct destination *destination);
