#include "ledger/ledger.h"

#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "ledger/book.h"

/* A provider may report any number, and sums of these must not overflow. */
#define TOKENS_MAX INT32_MAX

struct payer payer_of(const char *team_id, const char *key_id, const char *task_id)
{
    struct payer payer = {0};

    (void)snprintf(payer.team_id, sizeof payer.team_id, "%s", team_id);
    (void)snprintf(payer.key_id, sizeof payer.key_id, "%s", key_id ?: "");
    (void)snprintf(payer.task_id, sizeof payer.task_id, "%s", task_id ?: "");
    return payer;
}

int ledger_admit(const struct ledger *ledger, const struct payer *payer, struct error *err)
{
    struct room room = {0};

    return room_find(ledger->store, payer, &room, err) ?: room_check(&room, 0, err);
}

static struct hold hold_for(const struct reservation *reservation)
{
    struct hold hold = {.payer = reservation->payer, .kind = KIND_MODEL};

    memcpy(hold.id, reservation->id, sizeof hold.id);
    memcpy(hold.item, reservation->item, sizeof hold.item);
    return hold;
}

static int reserve(const struct ledger *ledger, struct reservation *reservation, int64_t least,
                   struct error *err)
{
    struct hold hold = hold_for(reservation);
    struct room room = {0};

    if (room_find(ledger->store, &hold.payer, &room, err) < 0 || room_check(&room, least, err) < 0)
        return err->code;

    hold.amount = reservation->amount = MIN(reservation->amount, room.amount);
    hold.is_prepaid = room.is_metered;
    reservation->is_stored = true;
    return hold_place(ledger, &hold, err);
}

int ledger_reserve(const struct ledger *ledger, const struct payer *payer, const char *model,
                   int64_t least, int64_t most, struct reservation *ret_reservation,
                   struct error *err)
{
    struct reservation reservation = {.amount = MIN(MAX(least, most), AMOUNT_MAX), .payer = *payer};
    struct room room = {0};

    random_uuid(reservation.id);
    (void)snprintf(reservation.item, sizeof reservation.item, "%s", model);

    /* A refusal, and a call that nothing limits, write nothing and wait for no writer. */
    if (room_find(ledger->store, payer, &room, err) < 0 || room_check(&room, least, err) < 0)
        return err->code;
    if (room.amount != LEDGER_UNLIMITED &&
        (store_begin_unsynced(ledger->store, err) < 0 ||
         store_end(ledger->store, reserve(ledger, &reservation, least, err), err) < 0))
        return err->code;

    *ret_reservation = reservation;
    return 0;
}

static struct ledger_usage bounded(const struct ledger_usage *usage, int64_t cost_max)
{
    return (struct ledger_usage){
        .cost = MIN(MAX(usage->cost, 0), cost_max),
        .input_tokens = MIN(MAX(usage->input_tokens, 0), TOKENS_MAX),
        .output_tokens = MIN(MAX(usage->output_tokens, 0), TOKENS_MAX),
    };
}

int ledger_progress(const struct ledger *ledger, const struct reservation *reservation,
                    const struct ledger_usage *usage, struct error *err)
{
    struct ledger_usage so_far = bounded(usage, reservation->amount);

    if (!reservation->is_stored)
        return 0;

    int r = store_run(
        ledger->store,
        "UPDATE credit_holds SET amount = $2, input_tokens = $3, output_tokens = $4 WHERE id = $1",
        STORE_ARGS(STORE_TEXT(reservation->id), STORE_INT(so_far.cost),
                   STORE_INT(so_far.input_tokens), STORE_INT(so_far.output_tokens)),
        err);
    return MIN(r, 0);
}

/* Lowers the cost in `usage` to what was charged. */
static int settle(struct store *store, const struct reservation *reservation,
                  struct ledger_usage *usage, struct error *err)
{
    struct hold hold = hold_for(reservation);
    struct room room = {0};

    if (reservation->is_stored) {
        int r = hold_load(store, reservation->id, &hold, err);

        if (r <= 0) {
            usage->cost = 0;
            return r;
        }
        if (usage->cost > hold.amount && room_find(store, &hold.payer, &room, err) < 0)
            return err->code;
        usage->cost = MIN(usage->cost, hold.amount + MIN(room.amount, AMOUNT_MAX));
    }
    return hold_settle(store, &hold, hold.id, usage, err);
}

int ledger_settle(const struct ledger *ledger, struct reservation *reservation,
                  const struct ledger_usage *usage, int64_t *ret_charged, struct error *err)
{
    struct ledger_usage charged = {0};

    /* A database that restarts breaks off a transaction. No id can be charged twice. */
    for (int tries = 1; *reservation->id && (usage || reservation->is_stored); tries++) {
        charged = usage ? bounded(usage, AMOUNT_MAX) : charged;

        int r =
            store_begin_unsynced(ledger->store, err)
                ?: store_end(ledger->store, settle(ledger->store, reservation, &charged, err), err);
        if (r >= 0)
            break;
        if (r != -EAGAIN || tries == 2)
            return r;
    }
    *reservation = (struct reservation){0};
    if (ret_charged)
        *ret_charged = charged.cost;
    return 0;
}

static int settle_abandoned(struct store *store, const char *owner, struct error *err)
{
    _auto_rows_ struct store_rows ids = {0};

    /* A sandbox outlives its gateway, and whoever adopts it settles its time. */
    if (store_query(store,
                    "SELECT id FROM credit_holds WHERE owner = $1 AND NOT EXISTS"
                    " (SELECT 1 FROM sandboxes WHERE sandboxes.id = credit_holds.id AND cause = 0)",
                    STORE_ARGS(STORE_TEXT(owner)), &ids, err) < 0)
        return err->code;

    for (size_t i = 0; i < ids.count; i++) {
        struct hold hold = {0};

        if (hold_load(store, store_row(&ids, i)->bytes.ptr, &hold, err) < 0 ||
            hold_settle(store, &hold, hold.id, &hold.progress, err) < 0)
            return err->code;
    }
    return 0;
}

int ledger_recover(struct store *store, const char *owner, struct error *err)
{
    int r = store_begin_unsynced(store, err);

    return r < 0 ? r : store_end(store, settle_abandoned(store, owner, err), err);
}

int ledger_open(struct store *store, const char *owner, const struct ledger **ret_ledger,
                struct error *err)
{
    if (ledger_recover(store, owner, err) < 0)
        return fail_context(err, "settle the reservations of the last gateway");

    struct ledger *ledger = xcalloc(1, sizeof *ledger);
    *ledger = (struct ledger){store, owner};
    *ret_ledger = ledger;
    return 0;
}

int ledger_cap_task(const struct ledger *ledger, const struct payer *payer, int64_t cap,
                    struct error *err)
{
    _auto_free_ char *subject = xasprintf(SUBJECT_TASK "%s", payer->task_id);

    if (!*payer->task_id)
        return fail(err, -EINVAL, "a budget needs a task");
    return counter_set_cap(ledger->store, payer->team_id, subject, cap, PERIOD_TOTAL, err);
}

int ledger_task_usage(const struct ledger *ledger, const struct payer *payer,
                      struct ledger_usage *ret_usage, struct error *err)
{
    _auto_rows_ struct store_rows rows = {0};

    if (store_query(ledger->store,
                    "SELECT " USAGE_SUMS " FROM credit_days"
                    " WHERE team_id = $1 AND task_id = $2 AND task_id <> ''",
                    STORE_ARGS(STORE_TEXT(payer->team_id), STORE_TEXT(payer->task_id)), &rows,
                    err) < 0)
        return err->code;
    *ret_usage = usage_read(store_row(&rows, 0));
    return 0;
}
