/* The entries, which are never changed or removed while their team exists. */
#include <sys/param.h>

#include "ledger/book.h"

#define ENTRY_ARGS(entry)                                                                       \
    STORE_ARGS(STORE_TEXT((entry)->payer.team_id), STORE_TEXT((entry)->kind),                   \
               STORE_TEXT((entry)->item), STORE_TEXT((entry)->payer.key_id),                    \
               STORE_TEXT((entry)->payer.task_id), STORE_INT((entry)->usage.cost),              \
               STORE_INT((entry)->usage.input_tokens), STORE_INT((entry)->usage.output_tokens), \
               STORE_INT((entry)->usage.sandbox_ms), STORE_INT((entry)->at_unix_ms),            \
               STORE_TEXT((entry)->id), STORE_INT((entry)->is_prepaid),                         \
               STORE_INT((entry)->at_unix_ms / DAY_MS))
#define SHARED_COLUMNS \
    "team_id, kind, item, key_id, task_id, amount, input_tokens, output_tokens, sandbox_ms"

int entry_append(struct store *store, const struct entry *entry, struct error *err)
{
    int r = store_run(store,
                      "INSERT INTO credit_entries (" SHARED_COLUMNS ", at_ms, id, prepaid, number)"
                      " VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12,"
                      " 1 + COALESCE((SELECT MAX(number) FROM credit_entries"
                      "               WHERE team_id = $1), 0))",
                      ENTRY_ARGS(entry), err);
    return MIN(r, 0);
}

int entry_append_usage(struct store *store, const struct entry *entry, struct error *err)
{
    int r = entry_append(store, entry, err)
                ?: store_run(store,
                             "INSERT INTO credit_days (" SHARED_COLUMNS ", day, entries)"
                             " VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $13, 1)"
                             " ON CONFLICT (team_id, day, task_id, key_id, kind, item) DO UPDATE"
                             " SET amount = credit_days.amount + $6,"
                             " input_tokens = credit_days.input_tokens + $7,"
                             " output_tokens = credit_days.output_tokens + $8,"
                             " sandbox_ms = credit_days.sandbox_ms + $9,"
                             " entries = credit_days.entries + 1",
                             ENTRY_ARGS(entry), err);
    return MIN(r, 0);
}

struct ledger_usage usage_read(const struct store_value *columns)
{
    return (struct ledger_usage){columns[0].number, columns[1].number, columns[2].number,
                                 columns[3].number};
}
