/* `areia backup` and `areia restore` */
#include <stdio.h>

#include "cli/backup/roots.h"
#include "cli/command.h"

struct backup_settings {
    struct instance_settings instance;
    struct master_settings master;
    struct backup_choices choices;
};

static void print_contents(const char *verb, const json_t *manifest)
{
    printf("%s the store, %zu workspaces and checkpoints, %zu builds of templates and %zu saved "
           "states.\n",
           verb, json_object_size(json_field(manifest, "images")),
           json_object_size(json_field(manifest, KIND_TEMPLATES)),
           json_object_size(json_field(manifest, KIND_SAVED)));
}

static int run_backup(const void *options, char **args, struct error *err)
{
    const struct backup_settings *settings = options;
    _auto_json_ json_t *manifest = NULL;
    struct instance instance;

    int r = instance_open(&settings->instance, false, &instance, err)
                ?: backup_take(&instance, args[0], &settings->choices, &manifest, err);
    if (r < 0)
        return r;
    print_contents("Saved", manifest);
    printf("Restoring needs the present master key, which is not in %s.\n", args[0]);
    return 0;
}

static int run_restore(const void *options, char **args, struct error *err)
{
    const struct backup_settings *settings = options;
    _auto_json_ json_t *manifest = NULL;
    struct instance instance;

    int r = instance_open(&settings->instance, true, &instance, err)
                ?: backup_restore(&instance, args[0], &settings->master, &manifest, err);
    if (r < 0)
        return r;
    print_contents("Restored", manifest);
    printf("Start `areia serve` on %s, with the same master key.\n", instance.data);
    return 0;
}

#define FIELD(name) offsetof(struct backup_settings, name)

static const struct option_spec backup_options[] = {
    {OPTION_GROUP, FIELD(instance), .group = instance_options},
    {OPTION_NUMBER, FIELD(choices.reserve_mb), "disk-reserve-mb", .placeholder = "MB",
     .fallback = "1024", .max = INT32_MAX, .help = "Space on the backup's disk to keep free"},
    {OPTION_FLAG, FIELD(choices.no_built_in), "no-built-in",
     .help = "Leave out built-in templates. What lies on them then needs this host's cache"},
    {0},
};

static const struct option_spec restore_options[] = {
    {OPTION_GROUP, FIELD(instance), .group = instance_options},
    {OPTION_GROUP, FIELD(master), .group = master_options},
    {0},
};

const struct command backup_commands[] = {
    {
        .name = "backup",
        .arguments = "FOLDER",
        .summary = "Copy a server, running or not, into a new folder",
        .details = "Secrets, workspaces and saved states stay encrypted. The master key is left\n"
                   "out: keep a copy of it elsewhere, because a backup is useless without it.",
        .min_arguments = 1,
        .max_arguments = 1,
        .options = backup_options,
        .settings_size = sizeof(struct backup_settings),
        .run = run_backup,
    },
    {
        .name = "restore",
        .arguments = "FOLDER",
        .summary = "Fill an empty data folder from a backup",
        .details = "It needs the master key that the backup was made under: name it as for\n"
                   "`areia serve`, or put it in the data folder as master.key first.",
        .min_arguments = 1,
        .max_arguments = 1,
        .options = restore_options,
        .settings_size = sizeof(struct backup_settings),
        .run = run_restore,
    },
    {0},
};
