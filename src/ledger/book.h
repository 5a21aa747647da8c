/* The ledger's tables. Private to this folder. Whatever writes belongs inside a transaction. */
#pragma once

#include "ledger/account.h"

#define KIND_TOP_UP "top-up"
#define KIND_MODEL "model"
#define KIND_SANDBOX "sandbox"

#define SUBJECT_TEAM "team"
#define SUBJECT_KEY "key:"
#define SUBJECT_TASK "task:"
#define SUBJECT_SIZE (sizeof SUBJECT_TASK + LEDGER_ID_SIZE)

#define SETTING_CREDITS_REQUIRED "credits_required"

struct entry {
    struct payer payer;
    const char *id, *kind, *item;
    int64_t at_unix_ms;
    bool is_prepaid;
    struct ledger_usage usage;
};

struct hold {
    struct payer payer;
    char id[LEDGER_ID_SIZE];
    char kind[sizeof KIND_SANDBOX];
    char item[LEDGER_ITEM_SIZE];
    int64_t amount;
    bool is_prepaid; /* it is held against the balance, and not only against caps */
    struct ledger_usage progress;
    int64_t since_unix_ms, hourly_price; /* of a sandbox */
};

/* What a payer may still reserve: the least that its balance and its caps leave. */
struct room {
    int64_t amount; /* LEDGER_UNLIMITED if nothing limits it */
    bool is_metered;
    char subject[SUBJECT_SIZE]; /* whose cap is the tightest limit; "" for the balance */
    int64_t limit, held;        /* that cap or balance, and what is reserved against it */
    enum cap_period period;
};

/* One statement, which finds each row by its key. */
int room_find(struct store *store, const struct payer *payer, struct room *ret_room,
              struct error *err);
/* -ENOCREDIT unless it has `least`, and more than nothing. */
int room_check(const struct room *room, int64_t least, struct error *err);

/* Adds to what the payer's team, key and task hold and have spent. */
int counters_add(struct store *store, const struct payer *payer, int64_t held, int64_t spent,
                 struct error *err);
/* `cap` may be LEDGER_UNLIMITED. */
int counter_set_cap(struct store *store, const char *team_id, const char *subject, int64_t cap,
                    enum cap_period period, struct error *err);

/* The columns that counter_read() takes. */
#define COUNTER_COLUMNS \
    "subject, cap, period, held, spent, day, spent_in_day, month, spent_in_month"

struct counter {
    const char *subject;
    int64_t cap; /* or LEDGER_UNLIMITED */
    enum cap_period period;
    int64_t held, spent; /* in the present period */
};

struct counter counter_read(const struct store_value *row);

/* Only the entry itself. */
int entry_append(struct store *store, const struct entry *entry, struct error *err);
/* The entry of some work, with its day's sums. */
int entry_append_usage(struct store *store, const struct entry *entry, struct error *err);
/* From the columns amount, input_tokens, output_tokens and sandbox_ms. */
struct ledger_usage usage_read(const struct store_value *columns);
#define USAGE_SUMS                                                     \
    "CAST(SUM(amount) AS BIGINT), CAST(SUM(input_tokens) AS BIGINT), " \
    "CAST(SUM(output_tokens) AS BIGINT), CAST(SUM(sandbox_ms) AS BIGINT)"

/* The caller has checked that there is room. */
int hold_place(const struct ledger *ledger, const struct hold *hold, struct error *err);
/* Returns 1, or 0 if there is none, as after hold_settle(). */
int hold_load(struct store *store, const char *id, struct hold *ret_hold, struct error *err);
/* Replaces the hold by an entry for `usage`, which costs at most the hold and the payer's room.
 * Nothing is entered for no usage at all. */
int hold_settle(struct store *store, const struct hold *hold, const char *entry_id,
                const struct ledger_usage *usage, struct error *err);
