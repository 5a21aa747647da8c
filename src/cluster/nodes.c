/* The table of nodes, and who owns what. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/random.h"
#include "cluster/state.h"

#define ID_FORMAT "areia-node-1 "
#define SELECT_NODE(id) "SELECT " NODE_COLUMNS " FROM nodes WHERE nodes.id = (" id ")"

static char self[NODE_ID_SIZE] = NODE_LOCAL;

static int write_id(const char *folder, const char *id, struct error *err)
{
    _auto_free_ char *path = xasprintf("%s/node", folder);
    _auto_free_ char *text = xasprintf(ID_FORMAT "%s\n", id);

    return file_replace(path, slice_of(text), 0600, true, err);
}

int node_keep_local_id(const char *folder, struct error *err)
{
    return write_id(folder, NODE_LOCAL, err);
}

int node_load_self(const char *folder, struct error *err)
{
    _auto_free_ char *path = xasprintf("%s/node", folder);
    char text[sizeof ID_FORMAT + NODE_ID_SIZE + 1];

    int r = file_read_text(AT_FDCWD, path, text, sizeof text, err);
    if (r == -ENOENT) {
        random_text(self, 13, RANDOM_ALPHANUMERIC);
        return write_id(folder, self, err);
    }
    if (r < 0)
        return r;

    struct slice rest = slice_of(text);
    if (!slice_take_prefix(&rest, ID_FORMAT) || !slice_copy(slice_trim(rest), self, sizeof self))
        return fail(err, -EBADMSG, "%s is damaged, or is from a newer release", path);
    return 0;
}

const char *node_self(void)
{
    return self;
}

bool cluster_is_self(const struct cluster *cluster, const struct node *node)
{
    return strcmp(node->id, cluster ? self : NODE_LOCAL) == 0;
}

bool node_is_responsive(const struct node *node)
{
    return node->state != NODE_DEAD && node->silent_ms < NODE_SILENCE_MS;
}

struct node node_of_row(const struct store_value *row)
{
    struct node node = {
        .state = (enum node_state)row[3].number,
        .epoch = row[4].number,
        .lease_left_ms = row[5].number,
        .silent_ms = row[6].number,
        .sandboxes = row[7].number,
        .room = row[8].number,
        .free_mb = row[9].number,
        .isolations = (unsigned)row[10].number,
    };

    slice_copy(row[0].bytes, node.id, sizeof node.id);
    slice_copy(row[1].bytes, node.name, sizeof node.name);
    slice_copy(row[2].bytes, node.address, sizeof node.address);
    return node;
}

static int require_shared(const struct store *store, struct error *err)
{
    return store_is_shared(store)
               ? 0
               : fail(err, -ENOTSUP, "this server is a single machine; nodes need --database");
}

int nodes_list(struct store *store, struct node **ret_nodes, struct error *err)
{
    _auto_rows_ struct store_rows rows = {0};

    if (require_shared(store, err) < 0 ||
        store_query(store, "SELECT " NODE_COLUMNS " FROM nodes ORDER BY name, id", NULL, &rows,
                    err) < 0)
        return err->code;

    *ret_nodes = xcalloc(rows.count, sizeof **ret_nodes);
    for (size_t i = 0; i < rows.count; i++)
        (*ret_nodes)[i] = node_of_row(store_row(&rows, i));
    return (int)rows.count;
}

int node_find(struct store *store, const char *which, struct node *ret_node, struct error *err)
{
    _auto_rows_ struct store_rows rows = {0};

    /* A machine that was set up afresh leaves a dead namesake. */
    if (require_shared(store, err) < 0 ||
        store_query(store,
                    "SELECT " NODE_COLUMNS " FROM nodes WHERE id = $1 OR name = $1"
                    " ORDER BY id = $1 DESC, state LIMIT 2",
                    STORE_ARGS(STORE_TEXT(which)), &rows, err) < 0)
        return err->code;
    if (rows.count == 0)
        return fail(err, -ENOENT, "there is no node '%.100s'; `areia node ls` lists them", which);

    struct node node = node_of_row(store_row(&rows, 0));
    if (rows.count > 1 && strcmp(node.id, which) != 0 &&
        node_of_row(store_row(&rows, 1)).state != NODE_DEAD)
        return fail(err, -EINVAL, "several nodes are called '%s'; give an id", which);
    *ret_node = node;
    return 0;
}

int node_set_draining(struct store *store, const char *id, bool draining, struct error *err)
{
    int r = store_run(store, "UPDATE nodes SET state = $2 WHERE id = $1 AND state <> " NODE_IS_DEAD,
                      STORE_ARGS(STORE_TEXT(id), STORE_INT(draining ? NODE_DRAINING : NODE_ACTIVE)),
                      err);
    return r > 0 ? 0 : r ?: fail(err, -ESRCH, "node %s is dead", id);
}

int cluster_owner(struct cluster *cluster, enum owned kind, const char *id, struct node *ret_node,
                  struct error *err)
{
    static const char *const queries[] = {
        [OWNED_SANDBOX] = SELECT_NODE("SELECT node FROM sandboxes WHERE id = $1"),
        [OWNED_WORKSPACE] = SELECT_NODE("SELECT node FROM workspaces WHERE id = $1"),
        [OWNED_TASK] = SELECT_NODE("SELECT owner FROM tasks WHERE id = $1 AND status = 'running'"),
        [OWNED_BUILD] = SELECT_NODE("SELECT node FROM template_builds WHERE id = $1"),
        [OWNED_TEMPLATE] = SELECT_NODE("SELECT node FROM template_builds WHERE template_id = $1"
                                       " ORDER BY number DESC LIMIT 1"),
        [OWNED_SAVED_STATE] = SELECT_NODE("SELECT node FROM saved_states WHERE id = $1"),
        [OWNED_NODE] = SELECT_NODE("$1"),
    };
    _auto_rows_ struct store_rows rows = {0};

    if (!cluster)
        return 0;
    int r =
        store_query(cluster->setup.store, queries[kind], STORE_ARGS(STORE_TEXT(id)), &rows, err);
    if (r <= 0 || slice_is(store_row(&rows, 0)->bytes, self))
        return r < 0 ? r : 0;
    *ret_node = node_of_row(store_row(&rows, 0));
    return 1;
}
