/* Spending credits. Reserve before the work, and settle after it:
 *
 *     ledger_reserve()    sets credits aside, within the balance and every cap
 *     ledger_progress()   says what has run so far, which is what a crash will charge
 *     ledger_settle()     appends the entry and frees the rest
 *
 * A team is unmetered until it is first given credits: its usage is recorded and its caps hold,
 * but it has no balance to run out of. Nothing here waits for the disk. Safe from any thread, but
 * not inside a transaction of the store. Amounts are as in amount.h. */
#pragma once

#include <errno.h>

#include "ledger/amount.h"
#include "store/team.h"

/* The balance or a cap is spent: HTTP 402. */
#define ENOCREDIT EKEYEXPIRED

#define LEDGER_ID_SIZE 40
#define LEDGER_ITEM_SIZE 256
#define LEDGER_UNLIMITED INT64_MAX

struct ledger {
    struct store *store;
    const char *owner; /* names this gateway in its reservations, the same after a restart */
};

/* Whom work is charged to. The key and the task may be "". */
struct payer {
    char team_id[TEAM_ID_SIZE];
    char key_id[API_KEY_ID_SIZE];
    char task_id[LEDGER_ID_SIZE];
};

struct ledger_usage {
    int64_t cost;
    int64_t input_tokens, output_tokens;
    int64_t sandbox_ms;
};

/* A zeroed one stands for none. Callers read `amount` only. */
struct reservation {
    int64_t amount;
    char id[LEDGER_ID_SIZE];
    bool is_stored; /* false where there was no limit to hold it against */
    struct payer payer;
    char item[LEDGER_ITEM_SIZE];
};

/* At a gateway's start: recovers what `owner` left. The result lasts as long as the process. */
int ledger_open(struct store *store, const char *owner, const struct ledger **ret_ledger,
                struct error *err);

/* `key_id` and `task_id` may be NULL. */
struct payer payer_of(const char *team_id, const char *key_id, const char *task_id);

/* -ENOCREDIT, with a message for the client, if the payer has nothing left. */
int ledger_admit(const struct ledger *ledger, const struct payer *payer, struct error *err);

/* For one call of `model`: sets aside `most`, or failing that what is left. The caller keeps the
 * work within `amount`. -ENOCREDIT if less than `least`, or nothing, is left. */
int ledger_reserve(const struct ledger *ledger, const struct payer *payer, const char *model,
                   int64_t least, int64_t most, struct reservation *ret_reservation,
                   struct error *err);
/* `usage` is the total so far. It costs one write, so once a second is often enough. */
int ledger_progress(const struct ledger *ledger, const struct reservation *reservation,
                    const struct ledger_usage *usage, struct error *err);
/* `usage` is NULL if nothing ran. A cost above the reservation is charged as far as the balance
 * and the caps allow. Settling twice charges once. `ret_charged` may be NULL. */
int ledger_settle(const struct ledger *ledger, struct reservation *reservation,
                  const struct ledger_usage *usage, int64_t *ret_charged, struct error *err);

/* Settles what a dead gateway had reserved, each at its last progress. */
int ledger_recover(struct store *store, const char *owner, struct error *err);

/* Caps all that is charged to the payer's task, model calls and sandbox time alike. */
int ledger_cap_task(const struct ledger *ledger, const struct payer *payer, int64_t cap,
                    struct error *err);
/* What has been settled for the payer's task. */
int ledger_task_usage(const struct ledger *ledger, const struct payer *payer,
                      struct ledger_usage *ret_usage, struct error *err);
