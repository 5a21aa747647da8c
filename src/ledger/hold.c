/* Reservations as they are stored. Deleting one is what gives the right to charge for it. */

#include "base/clock.h"
#include "ledger/book.h"

/* The table itself refuses to hold more than the balance. */
static int move_credits(struct store *store, const struct hold *hold, int64_t held, int64_t spent,
                        struct error *err)
{
    if (hold->is_prepaid &&
        store_run(store,
                  "UPDATE credit_balances SET held = held + $2, balance = balance - $3"
                  " WHERE team_id = $1",
                  STORE_ARGS(STORE_TEXT(hold->payer.team_id), STORE_INT(held), STORE_INT(spent)),
                  err) < 0)
        return err->code;
    return counters_add(store, &hold->payer, held, spent, err);
}

int hold_place(const struct ledger *ledger, const struct hold *hold, struct error *err)
{
    int r = store_run(
        ledger->store,
        "INSERT INTO credit_holds (id, owner, team_id, key_id, task_id, kind, item, held, prepaid,"
        " since_ms, hourly_price, amount, input_tokens, output_tokens, sandbox_ms)"
        " VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, 0, 0, 0, 0)",
        STORE_ARGS(STORE_TEXT(hold->id), STORE_TEXT(ledger->owner), STORE_TEXT(hold->payer.team_id),
                   STORE_TEXT(hold->payer.key_id), STORE_TEXT(hold->payer.task_id),
                   STORE_TEXT(hold->kind), STORE_TEXT(hold->item), STORE_INT(hold->amount),
                   STORE_INT(hold->is_prepaid), STORE_INT(hold->since_unix_ms),
                   STORE_INT(hold->hourly_price)),
        err);

    return r < 0 ? r : move_credits(ledger->store, hold, hold->amount, 0, err);
}

int hold_load(struct store *store, const char *id, struct hold *ret_hold, struct error *err)
{
    _auto_rows_ struct store_rows rows = {0};

    int r = store_query(store,
                        "SELECT team_id, key_id, task_id, kind, item, held, prepaid, since_ms,"
                        " hourly_price, amount, input_tokens, output_tokens, sandbox_ms"
                        " FROM credit_holds WHERE id = $1",
                        STORE_ARGS(STORE_TEXT(id)), &rows, err);
    if (r <= 0)
        return r;

    const struct store_value *row = store_row(&rows, 0);
    struct hold hold = {
        .payer = payer_of(row[0].bytes.ptr, row[1].bytes.ptr, row[2].bytes.ptr),
        .amount = row[5].number,
        .is_prepaid = row[6].number,
        .since_unix_ms = row[7].number,
        .hourly_price = row[8].number,
        .progress = usage_read(row + 9),
    };
    slice_copy(slice_of(id), hold.id, sizeof hold.id);
    slice_copy(row[3].bytes, hold.kind, sizeof hold.kind);
    slice_copy(row[4].bytes, hold.item, sizeof hold.item);
    *ret_hold = hold;
    return 1;
}

int hold_settle(struct store *store, const struct hold *hold, const char *entry_id,
                const struct ledger_usage *usage, struct error *err)
{
    const struct entry entry = {
        .payer = hold->payer,
        .id = entry_id,
        .kind = hold->kind,
        .item = hold->item,
        .at_unix_ms = clock_unix_ms(),
        .is_prepaid = hold->is_prepaid,
        .usage = *usage,
    };
    bool ran = usage->cost || usage->input_tokens || usage->output_tokens || usage->sandbox_ms;

    if (store_run(store, "DELETE FROM credit_holds WHERE id = $1", STORE_ARGS(STORE_TEXT(hold->id)),
                  err) < 0 ||
        move_credits(store, hold, -hold->amount, usage->cost, err) < 0)
        return err->code;
    return ran ? entry_append_usage(store, &entry, err) : 0;
}
