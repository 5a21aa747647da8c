/* Sandbox time, reserved a stretch ahead. A sandbox has at most one lease, which bears its id and
 * outlasts the gateway. No time past a lease's end is ever charged. */
#pragma once

#include "ledger/ledger.h"

/* How far ahead time is reserved, and so how long a metered sandbox can do without a gateway. */
#define LEASE_MAX_MS ((int64_t)30 * 60 * 1000)
/* The least, unless the credits end sooner. */
#define LEASE_MIN_MS 4000

struct lease {
    const char *sandbox_id, *template_name;
    struct payer payer;
    int64_t cpu, memory_mb;
    int64_t wanted_until_unix_ms;
};

/* Charges the time until now and reserves the next stretch, in one step. Gives that stretch's end,
 * or LEDGER_UNLIMITED for an unmetered team. -ENOCREDIT if there is no next stretch. */
int lease_renew(const struct ledger *ledger, const struct lease *lease, int64_t now_unix_ms,
                int64_t *ret_until_unix_ms, struct error *err);

/* For when the wall clock has jumped by this much. */
int lease_shift(const struct ledger *ledger, const char *sandbox_id, int64_t jump_ms,
                struct error *err);

/* Charges the time until `unix_ms`, and frees the rest. Returns 1 if the lease had run out by
 * then, and 0 if it had not or if there is none. */
int lease_end(const struct ledger *ledger, const char *sandbox_id, int64_t unix_ms,
              struct error *err);

/* What has been settled for a sandbox so far. Returns 0 if nothing has, and else 1. */
int lease_total(const struct ledger *ledger, const char *team_id, const char *sandbox_id,
                int64_t *ret_cost, struct error *err);
