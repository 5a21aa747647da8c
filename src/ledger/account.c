#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/utf8.h"
#include "ledger/book.h"
#include "store/audit.h"
#include "store/setting.h"

#define SETTING_PRICES "sandbox_prices"

static const struct prices default_prices = {.cpu_hour = CREDIT / 20, .gib_hour = CREDIT / 50};

const char *const cap_period_names[PERIOD_COUNT] = {"total", "day", "month"};

static int check_repeat(const struct entry *top_up, int64_t earlier, struct error *err)
{
    if (earlier == top_up->usage.cost)
        return 0;
    return fail(err, -EEXIST, "the top-up '%s' was made already, with %s credits and not %s",
                top_up->item, AMOUNT_TEXT(earlier), AMOUNT_TEXT(top_up->usage.cost));
}

static int apply_top_up(struct store *store, const struct entry *top_up, struct error *err)
{
    const struct store_value *args =
        STORE_ARGS(STORE_TEXT(top_up->payer.team_id), STORE_TEXT(top_up->id),
                   STORE_INT(top_up->usage.cost), STORE_INT(AMOUNT_MAX));
    _auto_rows_ struct store_rows earlier = {0};

    int r = store_query(store, "SELECT amount FROM credit_entries WHERE team_id = $1 AND id = $2",
                        args, &earlier, err);
    if (r != 0)
        return r < 0 ? r : check_repeat(top_up, store_row(&earlier, 0)->number, err);

    r = store_run(store,
                  "INSERT INTO credit_balances (team_id, balance, held) VALUES ($1, $3, 0)"
                  " ON CONFLICT (team_id) DO UPDATE SET balance = credit_balances.balance + $3"
                  " WHERE credit_balances.balance + $3 <= $4",
                  args, err);
    if (r == 0)
        return fail(err, -EINVAL, "a balance cannot pass %s credits", AMOUNT_TEXT(AMOUNT_MAX));

    const struct audit_event event = {top_up->payer.team_id, "credits.add",
                                      AMOUNT_TEXT(top_up->usage.cost)};
    return r < 0 || entry_append(store, top_up, err) < 0 || audit_add(store, event, err) < 0
               ? err->code
               : 1;
}

int account_top_up(struct store *store, const char *team_id, int64_t amount, const char *id,
                   struct error *err)
{
    char random_id[UUID_SIZE];

    if (id && (!*id || strlen(id) > TOP_UP_ID_MAX || !utf8_is_valid(slice_of(id))))
        return fail(err, -EINVAL, "a top-up's id is 1 to %d bytes of UTF-8", TOP_UP_ID_MAX);
    random_uuid(random_id);

    /* The prefix keeps the operator's ids apart from those of reservations. */
    _auto_free_ char *entry_id = xasprintf(KIND_TOP_UP ":%s", id ?: random_id);
    const struct entry top_up = {
        .payer = payer_of(team_id, NULL, NULL),
        .id = entry_id,
        .kind = KIND_TOP_UP,
        .item = id ?: "",
        .at_unix_ms = clock_unix_ms(),
        .is_prepaid = true,
        .usage.cost = amount,
    };
    int r = store_begin(store, err);
    return r < 0 ? r : store_end(store, apply_top_up(store, &top_up, err), err);
}

static int apply_cap(struct store *store, const char *team_id, const struct cap *cap,
                     struct error *err)
{
    _auto_rows_ struct store_rows keys = {0};
    char subject[SUBJECT_SIZE];

    if (cap->scope != CAP_KEY)
        return counter_set_cap(store, team_id, cap->scope == CAP_TEAM ? SUBJECT_TEAM : SUBJECT_TASK,
                               cap->amount, cap->period, err);

    int r = store_query(store, "SELECT 1 FROM api_keys WHERE team_id = $1 AND id = $2",
                        STORE_ARGS(STORE_TEXT(team_id), STORE_TEXT(cap->key_id)), &keys, err);
    if (r <= 0)
        return r ?: fail(err, -ENOENT, "the team has no key of that id; see `areia key ls`");
    (void)snprintf(subject, sizeof subject, SUBJECT_KEY "%s", cap->key_id);
    return counter_set_cap(store, team_id, subject, cap->amount, cap->period, err);
}

int account_set_cap(struct store *store, const char *team_id, const struct cap *cap,
                    struct error *err)
{
    _auto_free_ char *subject =
        xasprintf("%s %s",
                  cap->scope == CAP_KEY    ? cap->key_id
                  : cap->scope == CAP_TEAM ? "team"
                                           : "task",
                  cap->amount == LEDGER_UNLIMITED ? "none" : AMOUNT_TEXT(cap->amount));

    int r = store_begin(store, err);
    if (r < 0)
        return r;
    r = apply_cap(store, team_id, cap, err);
    if (r >= 0)
        r = audit_add(store, (struct audit_event){team_id, "credits.cap", subject}, err);
    return store_end(store, r < 0 ? r : 0, err);
}

static int write_durably(struct store *store, const char *name, const char *value,
                         struct error *err)
{
    _auto_free_ char *subject = xasprintf("%s %s", name, value);

    int r = store_begin(store, err);
    if (r < 0)
        return r;
    r = setting_write(store, name, value, err);
    if (r >= 0)
        r = audit_add(store, (struct audit_event){NULL, "credits.setting", subject}, err);
    return store_end(store, r < 0 ? r : 0, err);
}

int account_require_credits(struct store *store, bool required, struct error *err)
{
    return write_durably(store, SETTING_CREDITS_REQUIRED, required ? "yes" : "no", err);
}

int prices_read(struct store *store, struct prices *ret_prices, struct error *err)
{
    struct prices prices = default_prices;
    char text[2 * AMOUNT_TEXT_SIZE];
    struct slice cpu;

    int r = setting_read(store, SETTING_PRICES, text, sizeof text, err);
    if (r < 0)
        return r;

    struct slice memory = slice_of(r ? text : NULL);
    if (r && !(slice_take_until(&memory, ' ', &cpu) &&
               slice_to_int(cpu, 0, AMOUNT_MAX, &prices.cpu_hour) &&
               slice_to_int(memory, 0, AMOUNT_MAX, &prices.gib_hour)))
        return fail(err, -EIO, "the stored prices of sandbox time are damaged");
    *ret_prices = prices;
    return 0;
}

int prices_write(struct store *store, const struct prices *prices, struct error *err)
{
    _auto_free_ char *text = xasprintf("%" PRId64 " %" PRId64, prices->cpu_hour, prices->gib_hour);

    return write_durably(store, SETTING_PRICES, text, err);
}
