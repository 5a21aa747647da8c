/* What the operator sets: balances, caps and prices. Each change is on the disk on return. */
#pragma once

#include "ledger/ledger.h"

#define DAY_MS ((int64_t)24 * 60 * 60 * 1000)
#define TOP_UP_ID_MAX 128

/* Meters the team from now on, even with an `amount` of 0. A repeat of an `id` adds nothing and
 * returns 0 instead of 1, or is -EEXIST if its amount differs. A NULL `id` never repeats. */
int account_top_up(struct store *store, const char *team_id, int64_t amount, const char *id,
                   struct error *err);

/* Days and months are those of UTC. The values are stored. */
enum cap_period {
    PERIOD_TOTAL,
    PERIOD_DAY,
    PERIOD_MONTH,
    PERIOD_COUNT,
};

extern const char *const cap_period_names[PERIOD_COUNT];

struct cap {
    enum {
        CAP_TEAM,
        CAP_KEY,
        CAP_EACH_TASK
    } scope;
    const char *key_id;
    int64_t amount; /* LEDGER_UNLIMITED removes it */
    enum cap_period period;
};

/* What the period has seen already counts. -ENOENT if the key is not the team's. */
int account_set_cap(struct store *store, const char *team_id, const struct cap *cap,
                    struct error *err);

/* Whether a team that was never given credits has a balance of 0, instead of being unmetered. */
int account_require_credits(struct store *store, bool required, struct error *err);

/* Of an hour of a sandbox, for each of its CPUs and each GiB of its memory. */
struct prices {
    int64_t cpu_hour, gib_hour;
};

int prices_read(struct store *store, struct prices *ret_prices, struct error *err);
int prices_write(struct store *store, const struct prices *prices, struct error *err);
