/* `areia node drain` and `areia node undrain`. The node does the work; these watch the database. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "cli/admin.h"
#include "cli/command.h"
#include "cluster/cluster.h"
#include "objects/saved_use.h"
#include "objects/stock.h"
#include "template/catalogue.h"

#define POLL_MS 250

struct drain_settings {
    struct instance_settings instance;
    int64_t wait_s;
};

struct remainder {
    int64_t sandboxes, workspaces, unstored;
};

static int count_remainder(struct store *store, const char *node, struct remainder *ret_left,
                           struct error *err)
{
    _auto_rows_ struct store_rows rows = {0};

    if (store_query(
            store,
            "SELECT (SELECT count(*) FROM sandboxes WHERE node = $1 AND cause = 0),"
            " (SELECT count(*) FROM workspaces WHERE node = $1 AND parent_id = '' AND ready = 1),"
            " (SELECT count(*) FROM saved_states v WHERE node = $1 AND purpose = $2 AND NOT EXISTS"
            "  (SELECT 1 FROM shelves s WHERE s.kind = $3 AND s.subject = v.id AND s.serial > 0))"
            " + (SELECT count(*) FROM template_builds b WHERE node = $1 AND snapshot_id = ''"
            "  AND status IN ($4, $5) AND NOT EXISTS"
            "  (SELECT 1 FROM shared_roots r WHERE r.name = b.root AND r.ready = 1))",
            STORE_ARGS(STORE_TEXT(node), STORE_INT(SAVED_SNAPSHOT), STORE_INT(STOCK_STATE),
                       STORE_INT(BUILD_BUILDING), STORE_INT(BUILD_READY)),
            &rows, err) < 0)
        return err->code;

    const struct store_value *row = store_row(&rows, 0);
    *ret_left = (struct remainder){row[0].number, row[1].number, row[2].number};
    return 0;
}

static int await_empty(struct store *store, struct node node, int64_t deadline, struct error *err)
{
    for (struct remainder left, shown = {0};; clock_sleep_ms(POLL_MS)) {
        const struct node before = node;

        if (count_remainder(store, node.id, &left, err) < 0 ||
            node_find(store, before.id, &node, err) < 0)
            return err->code;
        if (left.sandboxes + left.workspaces + left.unstored == 0)
            return 0;
        if (memcmp(&left, &shown, sizeof left) != 0)
            fprintf(stderr,
                    "Left: sandboxes %" PRId64 ", workspaces %" PRId64
                    ", templates and snapshots to store %" PRId64 "\n",
                    left.sandboxes, left.workspaces, left.unstored);
        shown = left;

        if (node.state != NODE_DRAINING)
            return fail(err, -ECANCELED, "node %s %s", node.name,
                        node.state == NODE_DEAD ? "has died" : "is no longer draining");
        if (clock_now_ms() >= deadline)
            return fail(err, -ETIMEDOUT,
                        "node %s is not empty yet, and goes on draining. Its log says what cannot "
                        "move; without --object-store nothing does",
                        node.name);
    }
}

static int set_draining(const struct instance_settings *settings, const char *which, bool draining,
                        struct store **ret_store, struct node *ret_node, struct error *err)
{
    if (admin_open(settings, ret_store, err) < 0 ||
        node_find(*ret_store, which, ret_node, err) < 0 ||
        node_set_draining(*ret_store, ret_node->id, draining, err) < 0)
        return err->code;
    return 0;
}

static int run_drain(const void *context, char **args, struct error *err)
{
    const struct drain_settings *settings = context;
    _auto_store_ struct store *store = NULL;
    struct node node;

    if (set_draining(&settings->instance, args[0], true, &store, &node, err) < 0 ||
        (settings->wait_s > 0 &&
         await_empty(store, node, deadline_in(1000 * settings->wait_s), err) < 0))
        return err->code;
    printf("Node %s is %s.\n", node.name, settings->wait_s > 0 ? "empty" : "draining");
    return 0;
}

static int run_undrain(const void *settings, char **args, struct error *err)
{
    _auto_store_ struct store *store = NULL;
    struct node node;

    if (set_draining(settings, args[0], false, &store, &node, err) < 0)
        return err->code;
    printf("Node %s takes new sandboxes again.\n", node.name);
    return 0;
}

static const struct option_spec drain_options[] = {
    {OPTION_GROUP, offsetof(struct drain_settings, instance), .group = instance_options},
    {OPTION_NUMBER, offsetof(struct drain_settings, wait_s), "wait", .placeholder = "SECONDS",
     .fallback = "600", .max = INT32_MAX,
     .help = "Wait this long for it to be empty; 0 not at all"},
    {0},
};

const struct command drain_commands[] = {
    {
        .name = "node drain",
        .arguments = "NODE",
        .summary = "Move a node's sandboxes and workspaces to the others",
        .details = "A sandbox that runs is paused, and resumed on another node. The node takes\n"
                   "nothing new until `areia node undrain`, even after a restart.",
        .min_arguments = 1,
        .max_arguments = 1,
        .options = drain_options,
        .settings_size = sizeof(struct drain_settings),
        .run = run_drain,
    },
    {
        .name = "node undrain",
        .arguments = "NODE",
        .summary = "Let a drained node take sandboxes again",
        .min_arguments = 1,
        .max_arguments = 1,
        .options = instance_options,
        .settings_size = sizeof(struct instance_settings),
        .run = run_undrain,
    },
    {0},
};
