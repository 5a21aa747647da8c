/* Puts credentials into a request that is about to go to a verified server. No I/O. */
#pragma once

#include "egress/mask.h"
#include "http/head.h"
#include "network/policy.h"

/* What an edited head points into, beside the policy. It starts zeroed. */
struct brokering {
    char *values[HTTP_FIELDS_MAX];
    struct mask mask; /* for the response */
};

#define _auto_brokering_ _cleanup_(brokering_free)

/* Swaps the placeholders of the secrets that are bound to `name`, then sets the headers of its
 * rule. -EMSGSIZE if the head has no room for that. */
int broker_request(const struct policy *policy, const char *name, struct http_head *head,
                   struct brokering *brokering, struct error *err);
void brokering_free(struct brokering *brokering);
