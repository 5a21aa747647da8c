/* Running sums for each team, key and task, so that a check never reads the entries. */
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>

#include "base/clock.h"
#include "ledger/book.h"

struct subjects {
    char key[SUBJECT_SIZE], task[SUBJECT_SIZE]; /* "" where the payer has none */
};

struct today {
    int64_t day, month;
};

static struct subjects subjects_of(const struct payer *payer)
{
    struct subjects subjects = {0};

    if (*payer->key_id)
        (void)snprintf(subjects.key, sizeof subjects.key, SUBJECT_KEY "%s", payer->key_id);
    if (*payer->task_id)
        (void)snprintf(subjects.task, sizeof subjects.task, SUBJECT_TASK "%s", payer->task_id);
    return subjects;
}

static struct today today(void)
{
    int64_t now = clock_unix_ms();
    struct tm date;

    gmtime_r(&(time_t){now / 1000}, &date);
    return (struct today){now / DAY_MS, 12 * (int64_t)date.tm_year + date.tm_mon};
}

struct counter counter_read(const struct store_value *row)
{
    struct today now = today();
    struct counter counter = {
        .subject = row[0].bytes.ptr,
        .cap = row[1].type == STORE_TYPE_NULL ? LEDGER_UNLIMITED : row[1].number,
        .period = (enum cap_period)row[2].number,
        .held = row[3].number,
        .spent = row[4].number,
    };

    /* A clock that was set back starts no new period. */
    if (counter.period == PERIOD_DAY)
        counter.spent = row[5].number >= now.day ? row[6].number : 0;
    if (counter.period == PERIOD_MONTH)
        counter.spent = row[7].number >= now.month ? row[8].number : 0;
    return counter;
}

static int counter_add(struct store *store, const char *team_id, const char *subject, int64_t held,
                       int64_t spent, struct error *err)
{
    struct today now = today();
    const struct store_value *args =
        STORE_ARGS(STORE_TEXT(team_id), STORE_TEXT(subject), STORE_INT(held), STORE_INT(spent),
                   STORE_INT(now.day), STORE_INT(now.month));

    int r = store_run(store,
                      "UPDATE credit_counters SET held = held + $3, spent = spent + $4,"
                      " spent_in_day = $4 + CASE WHEN day >= $5 THEN spent_in_day ELSE 0 END,"
                      " spent_in_month = $4 + CASE WHEN month >= $6 THEN spent_in_month ELSE 0 END,"
                      " day = CASE WHEN day >= $5 THEN day ELSE $5 END,"
                      " month = CASE WHEN month >= $6 THEN month ELSE $6 END"
                      " WHERE team_id = $1 AND subject = $2",
                      args, err);
    return r
               ?: store_run(store,
                            "INSERT INTO credit_counters (team_id, subject, held, spent, day,"
                            " spent_in_day, month, spent_in_month)"
                            " VALUES ($1, $2, $3, $4, $5, $4, $6, $4)",
                            args, err);
}

int counters_add(struct store *store, const struct payer *payer, int64_t held, int64_t spent,
                 struct error *err)
{
    struct subjects own = subjects_of(payer);
    const char *const subjects[] = {SUBJECT_TEAM, own.key, own.task};

    for (size_t i = 0; i < ARRAY_SIZE(subjects); i++)
        if (*subjects[i] && counter_add(store, payer->team_id, subjects[i], held, spent, err) < 0)
            return err->code;
    return 0;
}

int counter_set_cap(struct store *store, const char *team_id, const char *subject, int64_t cap,
                    enum cap_period period, struct error *err)
{
    int r = store_run(store,
                      "INSERT INTO credit_counters (team_id, subject, cap, period)"
                      " VALUES ($1, $2, $3, $4)"
                      " ON CONFLICT (team_id, subject) DO UPDATE SET cap = $3, period = $4",
                      STORE_ARGS(STORE_TEXT(team_id), STORE_TEXT(subject),
                                 cap == LEDGER_UNLIMITED ? STORE_NULL : STORE_INT(cap),
                                 STORE_INT(period)),
                      err);
    return MIN(r, 0);
}

static void room_narrow(struct room *room, const struct counter *counter)
{
    int64_t left = MAX(counter->cap - counter->spent - counter->held, 0);

    if (counter->cap == LEDGER_UNLIMITED || left >= room->amount)
        return;
    room->amount = left;
    room->limit = counter->cap;
    room->held = counter->held;
    room->period = counter->period;
    slice_copy(slice_of(counter->subject), room->subject, sizeof room->subject);
}

int room_find(struct store *store, const struct payer *payer, struct room *ret_room,
              struct error *err)
{
    struct subjects own = subjects_of(payer);
    struct room room = {.amount = LEDGER_UNLIMITED};
    struct counter task = {own.task, .cap = LEDGER_UNLIMITED};
    _auto_rows_ struct store_rows rows = {0};

    /* A balance reads as the cap of the subject "". */
    if (store_query(store,
                    "SELECT " COUNTER_COLUMNS " FROM credit_counters"
                    " WHERE team_id = $1 AND subject IN ('" SUBJECT_TEAM "', $2, $3, $4)"
                    " UNION ALL SELECT '', balance, 0, held, 0, 0, 0, 0, 0 FROM credit_balances"
                    " WHERE team_id = $1"
                    " UNION ALL SELECT '', 0, 0, 0, 0, 0, 0, 0, 0 FROM settings"
                    " WHERE name = '" SETTING_CREDITS_REQUIRED "' AND value = 'yes'"
                    " AND NOT EXISTS (SELECT 1 FROM credit_balances WHERE team_id = $1)",
                    STORE_ARGS(STORE_TEXT(payer->team_id), STORE_TEXT(own.key),
                               STORE_TEXT(own.task), STORE_TEXT(*own.task ? SUBJECT_TASK : "")),
                    &rows, err) < 0)
        return err->code;

    for (size_t i = 0; i < rows.count; i++) {
        struct counter counter = counter_read(store_row(&rows, i));

        room.is_metered |= !*counter.subject;
        if (!slice_starts_with(slice_of(counter.subject), SUBJECT_TASK)) {
            room_narrow(&room, &counter);
            continue;
        }
        /* The task's own row, and the one with the cap of every task, which counts nothing. */
        task.cap = MIN(task.cap, counter.cap);
        task.held += counter.held;
        task.spent += counter.spent;
    }
    room_narrow(&room, &task);
    *ret_room = room;
    return 0;
}

static char *name_limit(const struct room *room)
{
    static const char *const periods[] = {"", " a day", " a month"};
    struct slice key = slice_of(room->subject);

    if (!key.len)
        return xasprintf("the team's balance of %s", AMOUNT_TEXT(room->limit));
    if (slice_take_prefix(&key, SUBJECT_KEY))
        return xasprintf("key %.*s's cap of %s%s", SLICE_ARG(key), AMOUNT_TEXT(room->limit),
                         periods[room->period]);
    return xasprintf("the %s of %s%s", slice_is(key, SUBJECT_TEAM) ? "team's cap" : "task's budget",
                     AMOUNT_TEXT(room->limit), periods[room->period]);
}

int room_check(const struct room *room, int64_t least, struct error *err)
{
    if (room->amount >= MAX(least, 1))
        return 0;

    _auto_free_ char *limit = name_limit(room);
    _auto_buffer_ struct buffer text = BUFFER(sizeof err->message);

    if (room->amount == 0 && room->limit == 0 && !*room->subject)
        buffer_printf(&text, "the team's balance is 0");
    else
        buffer_printf(&text, "%s leaves %s", limit, AMOUNT_TEXT(room->amount));
    if (room->held)
        buffer_printf(&text, " (running work has reserved %s)", AMOUNT_TEXT(room->held));
    if (room->amount)
        buffer_printf(&text, ", and this needs %s", AMOUNT_TEXT(least));
    if (!*room->subject)
        buffer_printf(&text, "; the operator adds more with `areia credits add`");
    return fail(err, -ENOCREDIT, "out of credits: %s", buffer_text(&text));
}
