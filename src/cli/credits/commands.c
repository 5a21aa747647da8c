/* `areia credits`: the table of its commands, and those that only the operator may run. */
#include <stdio.h>
#include <string.h>

#include "cli/command.h"
#include "cli/credits/credits.h"
#include "ledger/account.h"
#include "ledger/report.h"

int credits_open(const struct credits_settings *settings, struct store **ret_store,
                 struct team *ret_team, struct error *err)
{
    if (admin_open(&settings->instance, ret_store, err) < 0 ||
        team_find(*ret_store, settings->team ?: TEAM_DEFAULT_NAME, ret_team, err) < 0)
        return err->code;
    return 0;
}

static int print_account(const struct credits_settings *settings, struct store *store,
                         const struct team *team, struct error *err)
{
    _auto_json_ json_t *report = NULL;

    if (report_balance(store, team, &report, err) < 0)
        return err->code;
    credits_print_balance(settings, report);
    return 0;
}

static int add(const void *options, char **args, struct error *err)
{
    const struct credits_settings *settings = options;
    _auto_store_ struct store *store = NULL;
    struct team team = {0};
    int64_t amount = 0;

    if (amount_parse(slice_of(args[0]), &amount, err) < 0 ||
        credits_open(settings, &store, &team, err) < 0)
        return err->code;

    int r = account_top_up(store, team.id, amount, settings->id, err);
    if (r == 0)
        (void)fputs("areia: this top-up was made before, so nothing was added\n", stderr);
    return r < 0 ? r : print_account(settings, store, &team, err);
}

static int read_cap(const struct credits_settings *settings, const char *amount, struct cap *cap,
                    struct error *err)
{
    if (settings->each_task && (settings->key || settings->per))
        return fail(err, -EINVAL, "--each-task goes with neither --key nor --per");
    cap->scope = settings->each_task ? CAP_EACH_TASK : settings->key ? CAP_KEY : CAP_TEAM;
    cap->key_id = settings->key;

    while (settings->per && strcmp(settings->per, cap_period_names[cap->period]) != 0)
        if (++cap->period == PERIOD_COUNT)
            return fail(err, -EINVAL, "--per takes day, month or total");

    cap->amount = LEDGER_UNLIMITED;
    return strcmp(amount, "none") == 0 ? 0 : amount_parse(slice_of(amount), &cap->amount, err);
}

static int set_cap(const void *settings, char **args, struct error *err)
{
    _auto_store_ struct store *store = NULL;
    struct team team = {0};
    struct cap cap = {0};

    if (read_cap(settings, args[0], &cap, err) < 0 ||
        credits_open(settings, &store, &team, err) < 0 ||
        account_set_cap(store, team.id, &cap, err) < 0)
        return err->code;
    return print_account(settings, store, &team, err);
}

static int read_price(const char *option, const char *text, int64_t *price, struct error *err)
{
    return text && amount_parse(slice_of(text), price, err) < 0 ? fail_context(err, "%s", option)
                                                                : 0;
}

static int set_prices(const void *options, char **args, struct error *err)
{
    const struct credits_settings *settings = options;
    _auto_store_ struct store *store = NULL;
    struct prices prices = {0};

    (void)args;
    if (admin_open(&settings->instance, &store, err) < 0 || prices_read(store, &prices, err) < 0 ||
        read_price("--cpu-hour", settings->cpu_hour, &prices.cpu_hour, err) < 0 ||
        read_price("--gib-hour", settings->gib_hour, &prices.gib_hour, err) < 0 ||
        prices_write(store, &prices, err) < 0)
        return err->code;
    printf("%s for a CPU and %s for a GiB of memory, by the hour\n", AMOUNT_TEXT(prices.cpu_hour),
           AMOUNT_TEXT(prices.gib_hour));
    return 0;
}

static int require(const void *options, char **args, struct error *err)
{
    const struct credits_settings *settings = options;
    _auto_store_ struct store *store = NULL;
    bool required = strcmp(args[0], "yes") == 0;

    if (!required && strcmp(args[0], "no") != 0)
        return fail(err, -EINVAL, "say yes or no");
    return admin_open(&settings->instance, &store, err)
               ?: account_require_credits(store, required, err);
}

#define AT(field) offsetof(struct credits_settings, field)
#define DATA_OPTION {OPTION_GROUP, AT(instance), .group = instance_options}
#define TEAM_OPTION                                        \
    {OPTION_TEXT, AT(team), "team", .placeholder = "NAME", \
     .help = "The team, if not the default one"}
#define JSON_OPTION {OPTION_FLAG, AT(json), "json", .help = "Print JSON"}
#define WHOSE                                                                                \
    "With E2B_API_KEY set it asks the server about that key's team. With --team or --data, " \
    "or\nwithout a key, it reads the store, which needs root."

static const struct option_spec add_options[] = {
    DATA_OPTION,
    TEAM_OPTION,
    {OPTION_TEXT, AT(id), "id", .placeholder = "TEXT",
     .help = "Names this top-up, such as by its invoice; a repeat adds nothing"},
    JSON_OPTION,
    {0},
};

static const struct option_spec cap_options[] = {
    DATA_OPTION,
    TEAM_OPTION,
    {OPTION_TEXT, AT(key), "key", .placeholder = "ID", .help = "Cap this key, not the whole team"},
    {OPTION_FLAG, AT(each_task), "each-task", .help = "Cap every task of the team"},
    {OPTION_TEXT, AT(per), "per", .placeholder = "PERIOD", .help = "day, month or total (default)"},
    JSON_OPTION,
    {0},
};

static const struct option_spec price_options[] = {
    DATA_OPTION,
    {OPTION_TEXT, AT(cpu_hour), "cpu-hour", .placeholder = "CREDITS",
     .help = "For an hour of each of a sandbox's CPUs"},
    {OPTION_TEXT, AT(gib_hour), "gib-hour", .placeholder = "CREDITS",
     .help = "For an hour of each GiB of its memory"},
    {0},
};

static const struct option_spec usage_options[] = {
    DATA_OPTION,
    TEAM_OPTION,
    {OPTION_TEXT, AT(by), "by", .placeholder = "WORDS", .fallback = "day",
     .help = "day, model, key or task, or several with commas"},
    {OPTION_TEXT, AT(from), "from", .placeholder = "YYYY-MM-DD",
     .help = "The first day; by default there are 30"},
    {OPTION_TEXT, AT(to), "to", .placeholder = "YYYY-MM-DD", .help = "The last day, if not today"},
    JSON_OPTION,
    {0},
};

static const struct option_spec show_options[] = {DATA_OPTION, TEAM_OPTION, JSON_OPTION, {0}};
static const struct option_spec export_options[] = {DATA_OPTION, TEAM_OPTION, {0}};
static const struct option_spec require_options[] = {DATA_OPTION, {0}};

const struct command credit_commands[] = {
    {
        .name = "credits add",
        .arguments = "AMOUNT",
        .summary = "Add to a team's prepaid balance",
        .details = "The team is metered from then on. Other teams stay unmetered until they are\n"
                   "given credits, or until `areia credits require yes`.",
        .min_arguments = 1,
        .max_arguments = 1,
        .options = add_options,
        .settings_size = sizeof(struct credits_settings),
        .run = add,
    },
    {
        .name = "credits show",
        .summary = "Show a team's balance, caps and prices",
        .details = WHOSE,
        .options = show_options,
        .settings_size = sizeof(struct credits_settings),
        .run = credits_show,
    },
    {
        .name = "credits usage",
        .summary = "Sum up a team's usage by day, model, key or task",
        .details = WHOSE,
        .options = usage_options,
        .settings_size = sizeof(struct credits_settings),
        .run = credits_usage,
    },
    {
        .name = "credits export",
        .summary = "Print a team's whole ledger as CSV",
        .details = WHOSE,
        .options = export_options,
        .settings_size = sizeof(struct credits_settings),
        .run = credits_export,
    },
    {
        .name = "credits cap",
        .arguments = "AMOUNT|none",
        .summary = "Limit what a team, one of its keys or each of its tasks may spend",
        .details = "Days and months are those of UTC. What was spent earlier in the period counts.",
        .min_arguments = 1,
        .max_arguments = 1,
        .options = cap_options,
        .settings_size = sizeof(struct credits_settings),
        .run = set_cap,
    },
    {
        .name = "credits price",
        .summary = "Show or set the prices of sandbox time",
        .details = "Running sandboxes follow within five minutes.",
        .options = price_options,
        .settings_size = sizeof(struct credits_settings),
        .run = set_prices,
    },
    {
        .name = "credits require",
        .arguments = "yes|no",
        .summary = "Refuse work from teams that were never given credits",
        .min_arguments = 1,
        .max_arguments = 1,
        .options = require_options,
        .settings_size = sizeof(struct credits_settings),
        .run = require,
    },
    {0},
};
