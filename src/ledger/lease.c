#include "ledger/lease.h"

#include <string.h>
#include <sys/param.h>

#include "ledger/book.h"

#define HOUR_MS ((int64_t)60 * 60 * 1000)
#define MB_PER_GIB 1024
/* One lease takes at most this part of what is left, so that other work can still start. */
#define SHARE 8

/* The hold's amount was rounded up to pay for this. */
static int64_t length_of(const struct hold *hold)
{
    return MIN(amount_buys(hold->amount, hold->hourly_price, HOUR_MS), LEASE_MAX_MS);
}

static int charge(struct store *store, const struct hold *hold, int64_t unix_ms, struct error *err)
{
    int64_t ran_ms = MIN(MAX(unix_ms - hold->since_unix_ms, 0), length_of(hold));
    const struct ledger_usage usage = {
        /* A lease that ran out leaves no fraction of a millisecond on the balance. */
        .cost = ran_ms == length_of(hold) ? hold->amount
                                          : amount_cost(ran_ms, hold->hourly_price, HOUR_MS),
        .sandbox_ms = ran_ms,
    };
    char suffix[9];

    random_text(suffix, sizeof suffix, RANDOM_ALPHANUMERIC);
    _auto_free_ char *entry_id = xasprintf("%s:%s", hold->id, suffix);
    return hold_settle(store, hold, entry_id, &usage, err);
}

static int64_t hourly_price(const struct prices *prices, const struct lease *lease)
{
    return amount_cost(lease->cpu, prices->cpu_hour, 1) +
           amount_cost(lease->memory_mb, prices->gib_hour, MB_PER_GIB);
}

/* A refusal is not a failure here, since the charge for the last stretch must be committed. */
static int renew(const struct ledger *ledger, const struct lease *lease, struct hold *hold,
                 int64_t now_unix_ms, struct room *room, struct error *err)
{
    struct prices prices = {0};

    int r = hold_load(ledger->store, hold->id, hold, err);
    if (r < 0 || (r > 0 && charge(ledger->store, hold, now_unix_ms, err) < 0) ||
        room_find(ledger->store, &hold->payer, room, err) < 0 ||
        prices_read(ledger->store, &prices, err) < 0)
        return err->code;
    if (!room->is_metered || !room->amount)
        return 0;

    hold->since_unix_ms = now_unix_ms;
    hold->hourly_price = hourly_price(&prices, lease);

    int64_t length_ms = MIN(lease->wanted_until_unix_ms - now_unix_ms,
                            amount_buys(room->amount / SHARE, hold->hourly_price, HOUR_MS));
    length_ms = MIN(MAX(length_ms, LEASE_MIN_MS), LEASE_MAX_MS);
    hold->amount = MIN(amount_cost(length_ms, hold->hourly_price, HOUR_MS), room->amount);
    if (length_of(hold) > 0)
        return hold_place(ledger, hold, err) ?: 1;

    /* What is left does not buy a millisecond. */
    return 0;
}

int lease_renew(const struct ledger *ledger, const struct lease *lease, int64_t now_unix_ms,
                int64_t *ret_until_unix_ms, struct error *err)
{
    struct hold hold = {.payer = lease->payer, .kind = KIND_SANDBOX, .is_prepaid = true};
    struct room room = {0};

    slice_copy(slice_of(lease->sandbox_id), hold.id, sizeof hold.id);
    slice_copy(slice_of(lease->template_name), hold.item, sizeof hold.item);

    int r = room_find(ledger->store, &lease->payer, &room, err);
    if (r == 0 && room.is_metered)
        r = store_begin_unsynced(ledger->store, err)
                ?: store_end(ledger->store, renew(ledger, lease, &hold, now_unix_ms, &room, err),
                             err);
    if (r < 0)
        return r;
    if (r == 0 && room.is_metered)
        return room_check(&room, room.amount + 1, err);

    *ret_until_unix_ms = r ? now_unix_ms + length_of(&hold) : LEDGER_UNLIMITED;
    return 0;
}

int lease_shift(const struct ledger *ledger, const char *sandbox_id, int64_t jump_ms,
                struct error *err)
{
    return store_run(ledger->store,
                     "UPDATE credit_holds SET since_ms = since_ms + $2 WHERE id = $1",
                     STORE_ARGS(STORE_TEXT(sandbox_id), STORE_INT(jump_ms)), err);
}

static int end(struct store *store, const char *sandbox_id, int64_t unix_ms, struct error *err)
{
    struct hold hold = {0};

    int r = hold_load(store, sandbox_id, &hold, err);
    if (r <= 0)
        return r;
    return charge(store, &hold, unix_ms, err) ?: unix_ms >= hold.since_unix_ms + length_of(&hold);
}

int lease_end(const struct ledger *ledger, const char *sandbox_id, int64_t unix_ms,
              struct error *err)
{
    struct hold hold = {0};

    int r = hold_load(ledger->store, sandbox_id, &hold, err);
    if (r <= 0)
        return r;
    return store_begin_unsynced(ledger->store, err)
               ?: store_end(ledger->store, end(ledger->store, sandbox_id, unix_ms, err), err);
}

/* The range takes in the ids that charge() gives, and lets the index find them. */
int lease_total(const struct ledger *ledger, const char *team_id, const char *sandbox_id,
                int64_t *ret_cost, struct error *err)
{
    _auto_rows_ struct store_rows rows = {0};

    int r = store_query(ledger->store,
                        "SELECT CAST(SUM(amount) AS BIGINT) FROM credit_entries WHERE team_id = $1"
                        " AND id BETWEEN $2 || ':0' AND $2 || ':zzzzzzzz'"
                        " AND kind = '" KIND_SANDBOX "' GROUP BY kind",
                        STORE_ARGS(STORE_TEXT(team_id), STORE_TEXT(sandbox_id)), &rows, err);
    if (r > 0)
        *ret_cost = store_row(&rows, 0)->number;
    return r;
}
