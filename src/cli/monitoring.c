/* `areia audit` and `areia metrics-token`. */
#include <stdio.h>

#include "cli/admin.h"
#include "cli/command.h"
#include "sandbox/seed.h"
#include "store/audit.h"

#define PAGE 1000

struct audit_settings {
    struct instance_settings instance;
    const char *team;
    int64_t after;
    bool json;
};

#define AT(field) offsetof(struct audit_settings, field)

static const struct option_spec audit_options[] = {
    {OPTION_GROUP, AT(instance), .group = instance_options},
    {OPTION_TEXT, AT(team), "team", .placeholder = "NAME", .help = "Only this team's entries"},
    {OPTION_NUMBER, AT(after), "after", .placeholder = "NUMBER", .max = INT64_MAX,
     .help = "Only later entries"},
    {OPTION_FLAG, AT(json), "json", .help = "Print a JSON object for each entry"},
    {0},
};

static const char *text_of(const json_t *entry, const char *key)
{
    const char *text = json_string_value(json_field(entry, key));

    return text && *text ? text : "-";
}

static void print_entry(const json_t *entry)
{
    printf("%6" JSON_INTEGER_FORMAT "  %s  %-12s  %-18s  %-16s  %s\n",
           json_integer_value(json_field(entry, "number")), text_of(entry, "time"),
           text_of(entry, "team"), text_of(entry, "actor"), text_of(entry, "action"),
           text_of(entry, "subject"));
}

static int run_audit(const void *context, char **args, struct error *err)
{
    const struct audit_settings *settings = context;
    _auto_store_ struct store *store = NULL;
    int64_t after = settings->after;
    struct team team = {0};

    (void)args;
    if (admin_open(&settings->instance, &store, err) < 0 ||
        (settings->team && team_find(store, settings->team, &team, err) < 0))
        return err->code;

    for (int count = PAGE; count == PAGE;) {
        _auto_json_ json_t *entries = json_array();

        count = audit_list(store, settings->team ? team.id : NULL, after, PAGE, entries, err);
        if (count < 0)
            return count;
        for (size_t i = 0; i < json_array_size(entries); i++) {
            const json_t *entry = json_array_get(entries, i);

            (settings->json ? admin_print_json : print_entry)(entry);
            after = json_integer_value(json_field(entry, "number"));
        }
    }
    return 0;
}

static int run_metrics_token(const void *settings, char **args, struct error *err)
{
    _auto_wipe_seed_ struct seed seed = {0};
    char token[SEED_TEXT_SIZE];
    struct instance instance;

    (void)args;
    if (instance_open(settings, true, &instance, err) < 0 ||
        seed_load(instance.data, &seed, err) < 0)
        return err->code;
    seed_derive_text(&seed, SEED_FOR_METRICS, SLICE(""), token);
    puts(token);
    return 0;
}

const struct command monitoring_commands[] = {
    {
        .name = "audit",
        .summary = "List the changes to teams, keys, secrets and credits",
        .options = audit_options,
        .settings_size = sizeof(struct audit_settings),
        .run = run_audit,
    },
    {
        .name = "metrics-token",
        .summary = "Print the bearer token with which Prometheus can read /metrics",
        .options = instance_options,
        .settings_size = sizeof(struct instance_settings),
        .run = run_metrics_token,
    },
    {0},
};
