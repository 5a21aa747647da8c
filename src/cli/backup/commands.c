/* `areia backup` and `areia restore` */
#include <stdio.h>

#include "cli/backup/backup.h"
#include "cli/command.h"

struct backup_settings {
    struct instance_settings instance;
    struct master_settings master;
    int64_t reserve_mb;
};

static int run_backup(const void *options, char **args, struct error *err)
{
    const struct backup_settings *settings = options;
    struct instance instance;

    int r = instance_open(&settings->instance, false, &instance, err)
                ?: backup_take(&instance, args[0], settings->reserve_mb, err);
    if (r < 0)
        return r;
    printf("Saved the store and %d workspaces and checkpoints in %s.\n"
           "Restoring needs the present master key, which is not in there.\n",
           r, args[0]);
    return 0;
}

static int run_restore(const void *options, char **args, struct error *err)
{
    const struct backup_settings *settings = options;
    struct instance instance;

    int r = instance_open(&settings->instance, true, &instance, err)
                ?: backup_restore(&instance, args[0], &settings->master, err);
    if (r < 0)
        return r;
    printf("Restored the store and %d workspaces and checkpoints into %s.\n"
           "Start `areia serve` on it, with the same master key.\n",
           r, instance.data);
    return 0;
}

#define FIELD(name) offsetof(struct backup_settings, name)

static const struct option_spec backup_options[] = {
    {OPTION_GROUP, FIELD(instance), .group = instance_options},
    {OPTION_NUMBER, FIELD(reserve_mb), "disk-reserve-mb", .placeholder = "MB", .fallback = "1024",
     .max = INT32_MAX, .help = "Space on the backup's disk to keep free"},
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
        .details = "Secrets and workspaces stay encrypted. The master key is left out: keep a\n"
                   "copy of it in another place, because a backup is useless without it.",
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
