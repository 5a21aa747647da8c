#include "cli/admin.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "cli/command.h"
#include "contract/protocol.h"
#include "store/audit.h"

int admin_open_store(const struct instance *instance, struct store **ret_store, struct error *err)
{
    _auto_free_ char *folder = xasprintf("%s/store", instance->run);
    _auto_store_ struct store *store = NULL;

    audit_set_actor("operator", getenv("SUDO_USER"));
    if (instance_become_gateway(instance, err) < 0 ||
        store_open_at(folder, instance->database, &store, err) < 0)
        return err->code;

    int r = team_create(store, TEAM_DEFAULT_NAME, &team_default_limits, err);
    if (r < 0 && r != -EEXIST)
        return r;
    *ret_store = take_ptr(&store);
    return 0;
}

int admin_open(const struct instance_settings *settings, struct store **ret_store,
               struct error *err)
{
    struct instance instance;

    int r = instance_open(settings, true, &instance, err);
    return r < 0 ? r : admin_open_store(&instance, ret_store, err);
}

void admin_print_json(const json_t *value)
{
    _auto_free_ char *text = json_to_text(value);

    puts(text);
}

#define AT(field) offsetof(struct admin_settings, field)
#define DATA_OPTION {OPTION_GROUP, AT(instance), .group = instance_options}
#define JSON_OPTION {OPTION_FLAG, AT(json), "json", .help = "Print JSON"}
#define TEAM_OPTION                 \
    {OPTION_TEXT,                   \
     AT(team),                      \
     "team",                        \
     .placeholder = "NAME",         \
     .fallback = TEAM_DEFAULT_NAME, \
     .help = "The team that the key belongs to"}

static const struct option_spec plain_options[] = {DATA_OPTION, {0}};
static const struct option_spec list_options[] = {DATA_OPTION, JSON_OPTION, {0}};
static const struct option_spec env_options[] = {DATA_OPTION, TEAM_OPTION, JSON_OPTION, {0}};

static const struct option_spec key_options[] = {
    DATA_OPTION,
    TEAM_OPTION,
    {OPTION_TEXT, AT(label), "label", .placeholder = "WORD", .help = "What the key is for"},
    JSON_OPTION,
    {0},
};

static const struct option_spec limit_options[] = {
    DATA_OPTION,
    {OPTION_NUMBER, AT(limits.sandboxes), "sandboxes", .placeholder = "N", .min = 1, .max = 1000000,
     .help = "Most sandboxes running at once"},
    {OPTION_NUMBER, AT(limits.cpu), "cpu", .placeholder = "N", .min = 1, .max = SANDBOX_MAX_CPU,
     .help = "Most CPUs of one sandbox"},
    {OPTION_NUMBER, AT(limits.memory_mb), "memory-mb", .placeholder = "MB",
     .min = SANDBOX_MIN_MEMORY_MB, .max = SANDBOX_MAX_MEMORY_MB,
     .help = "Most memory of one sandbox"},
    {OPTION_NUMBER, AT(limits.disk_mb), "disk-mb", .placeholder = "MB", .min = SANDBOX_MIN_DISK_MB,
     .max = SANDBOX_MAX_DISK_MB, .help = "Largest disk of one sandbox"},
    {OPTION_NUMBER, AT(limits.timeout_s), "timeout", .placeholder = "SECONDS", .min = 1,
     .max = (int64_t)365 * 24 * 60 * 60, .help = "Longest timeout that one request may set"},
    {OPTION_TEXT, AT(network), "network", .placeholder = "PRESET",
     .help = "Widest network access: open, packages or none"},
    {OPTION_TEXT, AT(isolation), "isolation", .placeholder = "LEVEL",
     .help = "Weakest isolation of its sandboxes: namespace or microvm"},
    {0},
};

const struct command admin_commands[] = {
    {
        .name = "env",
        .summary = "Print the variables that point E2B's clients at this server",
        .details = "The key is the same every time, until it is revoked. To use them:\n"
                   "  eval \"$(sudo areia env)\"",
        .options = env_options,
        .settings_size = sizeof(struct admin_settings),
        .run = admin_env,
    },
    {
        .name = "team create",
        .arguments = "NAME",
        .summary = "Add a team, which sees only its own sandboxes and secrets",
        .details = "`areia key create --team NAME` then gives it a key.",
        .min_arguments = 1,
        .max_arguments = 1,
        .options = limit_options,
        .settings_size = sizeof(struct admin_settings),
        .run = admin_team_create,
    },
    {
        .name = "team set",
        .arguments = "NAME",
        .summary = "Change a team's limits",
        .details = "They hold from the next request on. Running sandboxes stay as they are.",
        .min_arguments = 1,
        .max_arguments = 1,
        .options = limit_options,
        .settings_size = sizeof(struct admin_settings),
        .run = admin_team_set,
    },
    {
        .name = "team ls",
        .summary = "List the teams and their limits",
        .options = list_options,
        .settings_size = sizeof(struct admin_settings),
        .run = admin_team_list,
    },
    {
        .name = "team rm",
        .arguments = "NAME",
        .summary = "Delete a team with its keys, secrets and records",
        .min_arguments = 1,
        .max_arguments = 1,
        .options = plain_options,
        .settings_size = sizeof(struct admin_settings),
        .run = admin_team_remove,
    },
    {
        .name = "key create",
        .summary = "Make an API key and print it",
        .details = "Only its hash is stored, so it cannot be shown again.",
        .options = key_options,
        .settings_size = sizeof(struct admin_settings),
        .run = admin_key_create,
    },
    {
        .name = "key ls",
        .summary = "List the API keys in force",
        .options = list_options,
        .settings_size = sizeof(struct admin_settings),
        .run = admin_key_list,
    },
    {
        .name = "key revoke",
        .arguments = "ID|KEY",
        .summary = "Stop an API key from working, at once",
        .min_arguments = 1,
        .max_arguments = 1,
        .options = plain_options,
        .settings_size = sizeof(struct admin_settings),
        .run = admin_key_revoke,
    },
    {0},
};
