#include "ledger/report.h"

#include <string.h>
#include <time.h>

#include "base/clock.h"
#include "ledger/book.h"

#define DEFAULT_DAYS 30
#define DAYS_MAX 366
#define ROWS_MAX 10000
#define DATE_LENGTH (sizeof "2026-01-31" - 1)

static json_t *describe_cap(const struct counter *counter)
{
    struct slice key = slice_of(counter->subject);
    bool is_key = slice_take_prefix(&key, SUBJECT_KEY), is_task = slice_is(key, SUBJECT_TASK);

    return json_pack("{s:s, s:s*, s:o, s:s, s:o*}", "scope",
                     is_key    ? "key"
                     : is_task ? "task"
                               : "team",
                     "key", is_key ? key.ptr : NULL, "cap", amount_to_json(counter->cap), "per",
                     cap_period_names[counter->period], "spent",
                     is_task ? NULL : amount_to_json(counter->spent));
}

static json_t *describe_caps(const struct store_rows *rows)
{
    json_t *caps = json_array();

    for (size_t i = 0; i < rows->count; i++) {
        struct counter counter = counter_read(store_row(rows, i));

        json_array_append_new(caps, describe_cap(&counter));
    }
    return caps;
}

int report_balance(struct store *store, const struct team *team, json_t **ret_report,
                   struct error *err)
{
    const struct store_value *args = STORE_ARGS(STORE_TEXT(team->id));
    const struct payer payer = payer_of(team->id, NULL, NULL);
    _auto_rows_ struct store_rows balances = {0}, caps = {0};
    struct prices prices = {0};
    struct room room = {0};

    if (room_find(store, &payer, &room, err) < 0 || prices_read(store, &prices, err) < 0 ||
        store_query(store, "SELECT balance, held FROM credit_balances WHERE team_id = $1", args,
                    &balances, err) < 0 ||
        store_query(store,
                    "SELECT " COUNTER_COLUMNS " FROM credit_counters WHERE team_id = $1"
                    " AND cap IS NOT NULL AND subject NOT LIKE 'task:_%' ORDER BY subject DESC",
                    args, &caps, err) < 0)
        return err->code;

    int64_t balance = balances.count ? store_row(&balances, 0)[0].number : 0;
    int64_t held = balances.count ? store_row(&balances, 0)[1].number : 0;
    *ret_report = json_pack(
        "{s:s, s:b, s:o, s:o, s:o, s:o, s:{s:o, s:o}}", "team", team->name, "metered",
        room.is_metered, "balance", amount_to_json(balance), "reserved", amount_to_json(held),
        "available", amount_to_json(balance - held), "caps", describe_caps(&caps), "prices",
        "cpuHour", amount_to_json(prices.cpu_hour), "gibHour", amount_to_json(prices.gib_hour));
    return 0;
}

/* In the order of the statement's first columns. */
enum {
    BY_DAY,
    BY_MODEL,
    BY_KEY,
    BY_TASK,
    BY_COUNT
};

static const char *const grouping_names[BY_COUNT] = {"day", "model", "key", "task"};

static int read_grouping(const json_t *query, bool by[static BY_COUNT], struct error *err)
{
    struct slice names = SLICE("day"), name;

    if (json_read_slice(query, "by", &names, err) < 0)
        return err->code;
    while (slice_take_field(&names, ',', &name)) {
        size_t i = 0;

        while (i < BY_COUNT && !slice_is_nocase(slice_trim(name), grouping_names[i]))
            i++;
        if (i == BY_COUNT)
            return fail(err, -EINVAL, "'by' takes day, model, key or task, or several with commas");
        by[i] = true;
    }
    return 0;
}

static char *format_day(int64_t day, char text[static TIMESTAMP_SIZE])
{
    clock_format(day * DAY_MS, text)[DATE_LENGTH] = '\0';
    return text;
}

static json_t *json_from_day(int64_t day)
{
    return json_string(format_day(day, (char[TIMESTAMP_SIZE]){0}));
}

static int read_day(const json_t *query, const char *key, int64_t *day, struct error *err)
{
    char formatted[TIMESTAMP_SIZE];
    const char *text = "";
    struct tm date = {0};

    int r = json_read_text(query, key, &text, err);
    if (r <= 0)
        return r;

    /* Only a day of the calendar comes back as it was written. */
    *day = strptime(text, "%Y-%m-%d", &date) ? timegm(&date) * 1000 / DAY_MS : 0;
    if (strcmp(format_day(*day, formatted), text) != 0)
        return fail(err, -EINVAL, "'%s' must be a day such as 2026-01-31", key);
    return 1;
}

static json_t *describe_sums(const struct store_value *sums)
{
    struct ledger_usage usage = usage_read(sums);

    return json_pack("{s:o, s:I, s:I, s:I, s:I}", "cost", amount_to_json(usage.cost), "inputTokens",
                     (json_int_t)usage.input_tokens, "outputTokens",
                     (json_int_t)usage.output_tokens, "sandboxMs", (json_int_t)usage.sandbox_ms,
                     "modelCalls", (json_int_t)sums[4].number);
}

static json_t *describe_group(const struct store_value *row, const bool by[static BY_COUNT])
{
    json_t *group = json_object();

    for (size_t i = 0; i < BY_COUNT; i++)
        if (by[i])
            json_object_set_new(group, grouping_names[i],
                                i == BY_DAY        ? json_from_day(row[i].number)
                                : row[i].bytes.len ? json_from_bytes(row[i].bytes)
                                                   : json_null());
    json_object_update_new(group, describe_sums(row + BY_COUNT));
    return group;
}

#define SUMS_IN_RANGE                                                                             \
    USAGE_SUMS ", CAST(SUM(CASE WHEN kind = '" KIND_MODEL "' THEN entries ELSE 0 END) AS BIGINT)" \
               " FROM credit_days WHERE team_id = $1 AND day BETWEEN $2 AND $3"

int report_usage(struct store *store, const struct team *team, const json_t *query,
                 json_t **ret_report, struct error *err)
{
    _auto_rows_ struct store_rows groups = {0}, total = {0};
    int64_t last = clock_unix_ms() / DAY_MS;
    bool by[BY_COUNT] = {0};

    if (read_grouping(query, by, err) < 0 || read_day(query, "to", &last, err) < 0)
        return err->code;
    int64_t first = last - DEFAULT_DAYS + 1;
    if (read_day(query, "from", &first, err) < 0)
        return err->code;
    if (first > last || last - first >= DAYS_MAX)
        return fail(err, -EINVAL, "'from' and 'to' must span 1 to %d days", DAYS_MAX);

    const struct store_value *args =
        STORE_ARGS(STORE_TEXT(team->id), STORE_INT(first), STORE_INT(last), STORE_INT(by[BY_DAY]),
                   STORE_INT(by[BY_MODEL]), STORE_INT(by[BY_KEY]), STORE_INT(by[BY_TASK]),
                   STORE_INT(ROWS_MAX + 1));
    if (store_query(store,
                    "SELECT CASE WHEN $4 = 1 THEN day ELSE 0 END,"
                    " CASE WHEN $5 = 1 AND kind = '" KIND_MODEL "' THEN item ELSE '' END,"
                    " CASE WHEN $6 = 1 THEN key_id ELSE '' END,"
                    " CASE WHEN $7 = 1 THEN task_id ELSE '' END, " SUMS_IN_RANGE
                    " GROUP BY 1, 2, 3, 4 ORDER BY 1, 5 DESC, 2, 3, 4 LIMIT $8",
                    args, &groups, err) < 0 ||
        store_query(store, "SELECT " SUMS_IN_RANGE, args, &total, err) < 0)
        return err->code;

    json_t *rows = json_array();
    for (size_t i = 0; i < groups.count && i < ROWS_MAX; i++)
        json_array_append_new(rows, describe_group(store_row(&groups, i), by));
    *ret_report = json_pack("{s:o, s:o, s:o, s:o, s:b}", "from", json_from_day(first), "to",
                            json_from_day(last), "total", describe_sums(store_row(&total, 0)),
                            "rows", rows, "truncated", groups.count > ROWS_MAX);
    return 0;
}

char *report_to_text(const json_t *report)
{
    return json_dumps(report, JSON_COMPACT | JSON_REAL_PRECISION(AMOUNT_DIGITS));
}
