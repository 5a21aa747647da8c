/* `areia uninstall`. */
#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/subprocess.h"
#include "cli/command.h"
#include "cli/config.h"
#include "cli/serve.h"
#include "sandbox/pause.h"
#include "supervisor/namespace/uids.h"
#include "supervisor/payload.h"

#define SERVICE_LINK "/etc/systemd/system/multi-user.target.wants/areia.service"

struct uninstall_settings {
    struct instance_settings instance;
    const char *cache;
    bool delete_data, delete_cache;
    int64_t wait_s;
};

#define AT(field) offsetof(struct uninstall_settings, field)

static const struct option_spec uninstall_options[] = {
    {OPTION_GROUP, AT(instance), .group = instance_options},
    {OPTION_PATH, AT(cache), "cache", .placeholder = "DIR", .fallback = DEFAULT_CACHE,
     .help = "Where templates are kept"},
    {OPTION_FLAG, AT(delete_data), "delete-data",
     .help = "Also delete workspaces, secrets, keys and all else that is stored, for good"},
    {OPTION_FLAG, AT(delete_cache), "delete-cache",
     .help = "Also delete the default templates, which other servers may be using"},
    STOP_WAIT_OPTION(AT(wait_s)),
    {0},
};

/* By name, because the operator may have chosen a folder that holds other things too. */
static const char *const data_entries[] = {
    "master.key", "master.key.lock", "seed",   "seed.lock", "address", "store",
    "disks",      "workspaces",      "layers", "saved",     NULL,
};
static const char *const cache_entries[] = {"templates", NULL};

static int empty_folder(const char *folder, const char *const *entries, struct error *err)
{
    for (; *entries; entries++) {
        _auto_free_ char *path = xasprintf("%s/%s", folder, *entries);

        if (subprocess_remove_tree(path, err) < 0)
            return fail_context(err, "delete %s", path);
    }
    if (rmdir(folder) == 0 || errno == ENOENT)
        printf("Deleted %s.\n", folder);
    else
        printf("Deleted Areia's files in %s. The folder stays: %m.\n", folder);
    return 0;
}

/* A folder that was typed is another server's than the service's. */
static bool concerns_service(void)
{
    return !config_was_typed("data", command_original_arguments()) &&
           access(SERVICE_LINK, F_OK) == 0;
}

/* Paused sandboxes stay with the data if they can, but none may keep the package installed. */
static int end_everything(const struct instance *instance,
                          const struct uninstall_settings *settings, struct error *err)
{
    _auto_close_ int gateway = -1;

    if (!settings->delete_data &&
        sandboxes_prepare_stop(instance, false, 1000 * settings->wait_s, &gateway, err) < 0)
        printf("Any paused sandbox that is still in memory ends too: %s.\n", err->message);
    return serve_stop(instance, true, err);
}

/* Unless another server has a folder beside the claims. */
static void remove_shared_folder(void)
{
    _auto_closedir_ DIR *root = opendir(INSTANCE_RUN_ROOT);

    if (directory_next(root) && !directory_next(root))
        (void)rmdir(UID_CLAIMS);
    (void)rmdir(INSTANCE_RUN_ROOT);
}

static int remove_instance(const struct uninstall_settings *settings, struct error *err)
{
    struct instance instance;

    int r = instance_open(&settings->instance, false, &instance, err);
    if (r == -ENOENT)
        return 0;
    if (r < 0 || end_everything(&instance, settings, err) < 0 ||
        subprocess_remove_tree(instance.run, err) < 0)
        return err->code;
    remove_shared_folder();

    puts("The server and its sandboxes have ended.");
    if (settings->delete_data)
        return empty_folder(instance.data, data_entries, err);
    printf("The data stays in %s; --delete-data deletes it.\n", instance.data);
    return 0;
}

static int run_uninstall(const void *context, char **args, struct error *err)
{
    static const char *const disable[] = {"systemctl", "--quiet", "disable", "areia.service", NULL};
    const struct uninstall_settings *settings = context;

    (void)args;
    if (remove_instance(settings, err) < 0 ||
        (concerns_service() && subprocess_run(disable, -1, err) < 0))
        return err->code;
    return settings->delete_cache ? empty_folder(settings->cache, cache_entries, err) : 0;
}

const struct command uninstall_commands[] = {
    {
        .name = "uninstall",
        .summary = "End the server and its sandboxes, and leave nothing mounted or running",
        .details =
            "It disables the systemd service too. The program itself is removed as it came:\n"
            "  sudo apt remove areia",
        .options = uninstall_options,
        .settings_size = sizeof(struct uninstall_settings),
        .run = run_uninstall,
    },
    {0},
};
