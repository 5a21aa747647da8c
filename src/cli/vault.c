/* `areia vault`: the operator's commands for the master key. */
#include <errno.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/unix.h"
#include "cli/child.h"
#include "cli/command.h"
#include "cluster/cluster.h"
#include "contract/instance.h"
#include "vault/team_key.h"

struct vault_settings {
    struct instance_settings instance;
    struct master_settings master;
    bool confirmed;
};

static int open_store(const struct instance *instance, struct store **ret_store, struct error *err)
{
    _auto_free_ char *folder = xasprintf("%s/store", instance->run);

    int r = instance_become_gateway(instance, err);
    return r < 0 ? r : store_open_at(folder, instance->database, ret_store, err);
}

struct rewrapping {
    const struct instance *instance;
    const struct master_keys *keys;
};

/* The key file needs root, and root never opens the store, so a child does that. It shares the
 * lock on the key file, which keeps the next rotation waiting if we are killed first. */
static int rewrap_as_gateway(const void *context, struct error *err)
{
    const struct rewrapping *job = context;
    _auto_store_ struct store *store = NULL;

    int r = open_store(job->instance, &store, err);
    return r < 0 ? r : team_keys_rewrap(store, job->keys, err);
}

/* Moves the vault to the file's first key, and only then drops the others. */
static int settle(const struct instance *instance, const char *path, struct master_keys *keys,
                  struct error *err)
{
    int r = child_run(rewrap_as_gateway, &(struct rewrapping){instance, keys}, err);
    if (r < 0 || keys->count == 1)
        return r;
    keys->count = 1;
    return master_file_write(path, keys, err);
}

/* At every moment the file holds the key that the store is under. Settling first proves that we
 * have that key, and completes a rotation that was cut short. */
static int rotate_file(const struct instance *instance, const char *path, struct master_keys *keys,
                       struct error *err)
{
    int r = settle(instance, path, keys, err);
    if (r < 0)
        return r;

    master_keys_add(keys);
    if (master_file_write(path, keys, err) < 0 || settle(instance, path, keys, err) < 0)
        return err->code;
    printf("The vault has a new master key, in %s. Back that file up.\n", path);
    return 0;
}

static int rotate_external(const struct instance *instance, const struct master_keys *keys,
                           struct error *err)
{
    int r = child_run(rewrap_as_gateway, &(struct rewrapping){instance, keys}, err);
    if (r < 0)
        return r;
    if (keys->count == 1)
        return fail(err, -EINVAL,
                    "there is no new key to move to; have the source list one from "
                    "'areia vault keygen' above the present one, and run this again");
    puts("The vault is under the first key that the source lists. You can remove the others.");
    return 0;
}

static int run_rotate(const void *options, char **args, struct error *err)
{
    const struct vault_settings *settings = options;
    _auto_wipe_master_ struct master_keys keys = {0};
    struct instance instance;

    (void)args;
    prctl(PR_SET_DUMPABLE, 0);
    if (instance_open(&settings->instance, false, &instance, err) < 0)
        return err->code;

    _auto_close_ int lock = master_file_lock(instance.data, err);
    if (lock < 0 || master_keys_read(&settings->master, instance.data, &keys, err) < 0)
        return err->code;

    _auto_free_ char *path = master_file_path(&settings->master, instance.data);
    return path ? rotate_file(&instance, path, &keys, err) : rotate_external(&instance, &keys, err);
}

static int run_keygen(const void *options, char **args, struct error *err)
{
    _auto_wipe_buffer_ struct buffer text = BUFFER(MASTER_TEXT_MAX);
    _auto_wipe_master_ struct master_keys keys = {0};

    (void)options, (void)args, (void)err;
    master_keys_add(&keys);
    master_keys_format(&keys, &text);
    fputs(buffer_text(&text), stdout);
    return 0;
}

static int refuse_if_nodes_run(struct store *store, struct error *err)
{
    _auto_free_ struct node *nodes = NULL;

    int count = store_is_shared(store) ? nodes_list(store, &nodes, err) : 0;
    for (int i = 0; i < count; i++)
        if (nodes[i].lease_left_ms > 0)
            return fail(err, -EBUSY, "node %s holds a lease; stop all nodes, and let that run out",
                        nodes[i].name);
    return count;
}

static int run_reset(const void *options, char **args, struct error *err)
{
    const struct vault_settings *settings = options;
    _auto_store_ struct store *store = NULL;
    struct instance instance;

    (void)args;
    if (!settings->confirmed)
        return fail(err, -EINVAL,
                    "this deletes every team's secrets and makes every workspace unreadable; "
                    "confirm with --yes");
    if (instance_open(&settings->instance, false, &instance, err) < 0)
        return err->code;

    /* A running server would go on sealing with keys that are no longer stored. */
    _auto_free_ char *socket_path = instance_supervisor_socket(&instance);
    _auto_close_ int supervisor = unix_connect(socket_path, SOCK_SEQPACKET);
    if (supervisor >= 0)
        return fail(err, -EBUSY, "the server is running; end it with 'areia stop' first");

    if (open_store(&instance, &store, err) < 0 || refuse_if_nodes_run(store, err) < 0 ||
        team_keys_discard(store, err) < 0)
        return err->code;
    puts("The vault is empty, and will take the master key that the server next starts with.");
    return 0;
}

static const struct option_spec rotate_options[] = {
    {OPTION_GROUP, offsetof(struct vault_settings, instance), .group = instance_options},
    {OPTION_GROUP, offsetof(struct vault_settings, master), .group = master_options},
    {0},
};

static const struct option_spec reset_options[] = {
    {OPTION_GROUP, offsetof(struct vault_settings, instance), .group = instance_options},
    {OPTION_FLAG, offsetof(struct vault_settings, confirmed), "yes", .help = "Really do it"},
    {0},
};

const struct command vault_commands[] = {
    {
        .name = "vault rotate",
        .summary = "Change the master key",
        .details = "The server may keep running, and a crash at any point loses nothing. A key "
                   "file gets a new key by itself. A command or a credential must list the new "
                   "key on its first line and the present one below it.",
        .options = rotate_options,
        .settings_size = sizeof(struct vault_settings),
        .run = run_rotate,
    },
    {
        .name = "vault keygen",
        .summary = "Print a new master key, to keep elsewhere",
        .run = run_keygen,
    },
    {
        .name = "vault reset",
        .summary = "Give up all secrets and workspaces, when the master key is lost",
        .options = reset_options,
        .settings_size = sizeof(struct vault_settings),
        .run = run_reset,
    },
    {0},
};
