/* `areia node ls`, `areia node seed` and `areia migrate`. */
#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "base/fd.h"
#include "cli/admin.h"
#include "cli/client/output.h"
#include "cli/command.h"
#include "cluster/membership.h"
#include "contract/isolation.h"
#include "sandbox/seed.h"
#include "store/copy.h"
#include "store/migrations.h"
#include "store/postgres.h"
#include "store/snapshot.h"
#include "supervisor/supervisor.h"

static const char *state_of(const struct node *node)
{
    if (node->state == NODE_DEAD)
        return "dead";
    if (!node_is_responsive(node))
        return "silent";
    return node->state == NODE_DRAINING ? "draining" : "active";
}

static json_t *describe(const struct node *node)
{
    _auto_buffer_ struct buffer levels = BUFFER(KIB);

    for (uint32_t level = 0; level < ISOLATION_COUNT; level++)
        if (node->isolations & 1U << level)
            buffer_printf(&levels, "%s%s", levels.len ? "," : "", isolation_name(level));
    return json_pack("{s:s, s:s, s:s, s:s, s:I, s:I, s:I, s:I, s:I, s:s}", "id", node->id, "name",
                     node->name, "address", node->address, "state", state_of(node), "epoch",
                     (json_int_t)node->epoch, "silentSeconds", (json_int_t)node->silent_ms / 1000,
                     "sandboxes", (json_int_t)node->sandboxes, "room", (json_int_t)node->room,
                     "freeMB", (json_int_t)node->free_mb, "isolation", buffer_text(&levels));
}

static int run_list(const void *context, char **args, struct error *err)
{
    static const struct column columns[] = {
        {"NAME", "name"},
        {"ID", "id"},
        {"ADDRESS", "address"},
        {"STATE", "state"},
        {"SANDBOXES", "sandboxes"},
        {"ROOM", "room"},
        {"FREE MB", "freeMB"},
        {"ISOLATION", "isolation"},
        {0},
    };
    const struct admin_settings *settings = context;
    _auto_json_ json_t *rows = json_array();
    _auto_store_ struct store *store = NULL;
    _auto_free_ struct node *nodes = NULL;

    (void)args;
    if (admin_open(&settings->instance, &store, err) < 0)
        return err->code;
    int count = nodes_list(store, &nodes, err);
    if (count < 0)
        return count;
    for (int i = 0; i < count; i++)
        json_array_append_new(rows, describe(&nodes[i]));
    if (settings->json)
        admin_print_json(rows);
    else
        output_table(columns, rows);
    return 0;
}

static int run_seed(const void *settings, char **args, struct error *err)
{
    char text[SEED_FILE_SIZE];

    (void)settings, (void)args, (void)err;
    fputs(seed_generate(text), stdout);
    return 0;
}

static int copy_store(const char *folder, const char *url, struct error *err)
{
    _auto_store_ struct store *from = NULL, *to = NULL;

    if (store_open(folder, &from, err) < 0 ||
        postgres_open(url, &postgres_defaults, &to, err) < 0 || store_migrate(to, err) < 0 ||
        store_begin(from, err) < 0)
        return err->code;

    /* The link is made while other commands still wait for their turn at the old store. */
    int rows = store_begin(to, err) ?: store_end(to, store_copy(from, to, err), err);
    if (rows >= 0 && (node_keep_local_id(folder, err) < 0 || store_link(folder, url, err) < 0))
        rows = err->code;
    return store_end(from, rows, err);
}

static int run_migrate(const void *settings, char **args, struct error *err)
{
    _auto_free_ char *linked = NULL;
    _auto_close_ int lock = -1;
    struct instance instance;

    (void)args;
    if (instance_open(settings, false, &instance, err) < 0)
        return err->code;
    if (!instance.database)
        return fail(err, -EINVAL, "name the new database with --database");
    if (supervisor_lock(&instance, &lock, err) < 0)
        return fail_context(err, "end the server with SIGTERM first, which keeps its sandboxes");

    _auto_free_ char *folder = xasprintf("%s/store", instance.run);
    _auto_free_ char *file = xasprintf("%s/" STORE_FILE, folder);
    _auto_free_ char *retired = xasprintf("%s.migrated", file);
    if (instance_become_gateway(&instance, err) < 0 || store_locate(folder, NULL, &linked, err) < 0)
        return err->code;
    if (linked)
        return fail(err, -EALREADY, "%s is on PostgreSQL already", instance.data);
    if (access(file, F_OK) < 0)
        return fail(err, -ENOENT, "no server has run on %s, so there is nothing to move",
                    instance.data);

    int rows = copy_store(folder, instance.database, err);
    if (rows < 0)
        return rows;
    if (rename(file, retired) < 0)
        return fail_errno(err, "the store has moved, but the old one keeps its name");
    printf("Moved %d rows. The server uses PostgreSQL from its next start.\n"
           "The old store is %s/store/" STORE_FILE ".migrated; delete it once all is well.\n",
           rows, instance.data);
    return 0;
}

static const struct option_spec list_options[] = {
    {OPTION_GROUP, offsetof(struct admin_settings, instance), .group = instance_options},
    {OPTION_FLAG, offsetof(struct admin_settings, json), "json", .help = "Print JSON"},
    {0},
};

const struct command node_commands[] = {
    {
        .name = "node ls",
        .summary = "List the nodes of the cluster",
        .options = list_options,
        .settings_size = sizeof(struct admin_settings),
        .run = run_list,
    },
    {
        .name = "node seed",
        .summary = "Print a new seed, for all nodes of a new cluster",
        .details = "Each node takes it with --seed-file. Guard it as you do the master key.",
        .run = run_seed,
    },
    {
        .name = "migrate",
        .summary = "Move a single machine's store to PostgreSQL",
        .details = "The database must be empty, and the server must not run. Sandboxes that it\n"
                   "has left running go on. The machine becomes the cluster's first node.",
        .options = instance_options,
        .settings_size = sizeof(struct instance_settings),
        .run = run_migrate,
    },
    {0},
};
