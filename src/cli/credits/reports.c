/* The commands that only read. They serve a team through the API, and the operator from the store.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/client/output.h"
#include "cli/client/remote.h"
#include "cli/credits/credits.h"
#include "ledger/report.h"

#define CREDITS_PATH "/areia/v1/credits"

static bool asks_server(const struct credits_settings *settings)
{
    bool names_store = strcmp(settings->instance.data, instance_options->fallback) != 0;

    return !settings->team && !names_store && slice_of(getenv("E2B_API_KEY")).len;
}

static int fetch(const char *path, json_t **ret_report, struct error *err)
{
    _auto_remote_ struct remote remote = {0};

    return remote_open(&remote, err)
               ?: remote_json(&remote, (struct remote_call){"GET", path}, NULL, ret_report, err);
}

static void print_json(const json_t *report)
{
    _auto_free_ char *text = report_to_text(report);

    puts(text ?: "null");
}

static const char *format_at(const json_t *object, const char *key,
                             char text[static AMOUNT_TEXT_SIZE])
{
    struct error ignored;
    int64_t amount = 0;

    return amount_read(object, key, &amount, &ignored) > 0 ? amount_format(amount, text) : "-";
}
#define AMOUNT_AT(object, key) format_at((object), (key), (char[AMOUNT_TEXT_SIZE]){0})

static void print_cap(const json_t *cap)
{
    _auto_free_ char *key = output_printable(json_slice(json_field(cap, "key")));
    struct slice per = json_slice(json_field(cap, "per"));

    printf("%-10s %s%s", "Cap", AMOUNT_AT(cap, "cap"),
           slice_is(per, "day")     ? " a day"
           : slice_is(per, "month") ? " a month"
                                    : "");
    if (json_field(cap, "spent"))
        printf(" for %s%s, with %s spent\n", *key ? "key " : "the team", key,
               AMOUNT_AT(cap, "spent"));
    else
        puts(" for each task");
}

void credits_print_balance(const struct credits_settings *settings, const json_t *report)
{
    const json_t *prices = json_field(report, "prices"), *caps = json_field(report, "caps");
    _auto_free_ char *team = output_printable(json_slice(json_field(report, "team")));

    if (settings->json) {
        print_json(report);
        return;
    }
    printf("%-10s %s\n", "Team", team);
    if (json_is_true(json_field(report, "metered")))
        printf("%-10s %s\n%-10s %s\n", "Balance", AMOUNT_AT(report, "balance"), "Reserved",
               AMOUNT_AT(report, "reserved"));
    else
        printf("%-10s unmetered, until `areia credits add`\n", "Balance");
    for (size_t i = 0; i < json_array_size(caps); i++)
        print_cap(json_array_get(caps, i));
    printf("%-10s %s for a CPU and %s for a GiB of memory, by the hour\n", "Sandboxes",
           AMOUNT_AT(prices, "cpuHour"), AMOUNT_AT(prices, "gibHour"));
}

int credits_show(const void *settings, char **args, struct error *err)
{
    _auto_store_ struct store *store = NULL;
    _auto_json_ json_t *report = NULL;
    struct team team = {0};

    (void)args;
    int r = asks_server(settings) ? fetch(CREDITS_PATH, &report, err)
                                  : credits_open(settings, &store, &team, err)
                                        ?: report_balance(store, &team, &report, err);
    if (r >= 0)
        credits_print_balance(settings, report);
    return r;
}

static void print_usage(json_t *report)
{
    static const struct column known[] = {
        {"DAY", "day"},
        {"MODEL", "model"},
        {"KEY", "key"},
        {"TASK", "task"},
        {"CALLS", "modelCalls"},
        {"TOKENS IN", "inputTokens"},
        {"TOKENS OUT", "outputTokens"},
        {"SANDBOX SECONDS", "seconds"},
        {"COST", "cost"},
    };
    struct column columns[ARRAY_SIZE(known) + 1] = {0};
    json_t *rows = json_field(report, "rows"), *row;
    size_t count = 0, i;

    json_array_foreach (rows, i, row) {
        double seconds = json_number_value(json_field(row, "sandboxMs")) / 1000;

        json_object_set_new(row, "seconds", json_sprintf("%.1f", seconds));
        json_object_set_new(row, "cost", json_string(AMOUNT_AT(row, "cost")));
    }
    for (i = 0; i < ARRAY_SIZE(known); i++)
        if (json_object_get(json_array_get(rows, 0), known[i].key))
            columns[count++] = known[i];
    output_table(columns, rows);

    _auto_free_ char *from = output_printable(json_slice(json_field(report, "from")));
    _auto_free_ char *to = output_printable(json_slice(json_field(report, "to")));
    printf("%s credits from %s to %s%s\n", AMOUNT_AT(json_field(report, "total"), "cost"), from, to,
           json_is_true(json_field(report, "truncated")) ? ", in more rows than are shown" : "");
}

static int fetch_usage(json_t *query, json_t **ret_report, struct error *err)
{
    _auto_free_ char *path = xstrdup(CREDITS_PATH "/usage?");
    const char *name;
    json_t *value;

    json_object_foreach (query, name, value) {
        _auto_free_ char *before = xasprintf("%s%s=", path, name);

        free(path);
        path = remote_path(before, json_string_value(value), "&");
    }
    return fetch(path, ret_report, err);
}

int credits_usage(const void *options, char **args, struct error *err)
{
    const struct credits_settings *settings = options;
    _auto_json_ json_t *query = json_pack("{s:s*, s:s*, s:s*}", "by", settings->by, "from",
                                          settings->from, "to", settings->to);
    _auto_store_ struct store *store = NULL;
    _auto_json_ json_t *report = NULL;
    struct team team = {0};

    (void)args;
    if (!query)
        return fail(err, -EINVAL, "the options must be UTF-8");

    int r = asks_server(settings) ? fetch_usage(query, &report, err)
                                  : credits_open(settings, &store, &team, err)
                                        ?: report_usage(store, &team, query, &report, err);
    if (r < 0)
        return r;
    if (settings->json)
        print_json(report);
    else
        print_usage(report);
    return 0;
}

static int print_page(void *context, struct slice csv, struct error *err)
{
    (void)context;
    return fwrite(csv.ptr, 1, csv.len, stdout) < csv.len ? fail_errno(err, "write the CSV") : 0;
}

int credits_export(const void *settings, char **args, struct error *err)
{
    const struct remote_call call = {"GET", CREDITS_PATH "/export", .receive = print_page};
    _auto_remote_ struct remote remote = {0};
    _auto_store_ struct store *store = NULL;
    struct team team = {0};

    (void)args;
    if (asks_server(settings))
        return remote_open(&remote, err) ?: remote_perform(&remote, &call, err);
    return credits_open(settings, &store, &team, err)
               ?: report_export(store, &team, print_page, NULL, err);
}
