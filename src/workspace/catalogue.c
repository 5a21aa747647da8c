#include "workspace/catalogue.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/random.h"
#include "cluster/cluster.h"

#define SELECT \
    "SELECT id, team_id, parent_id, name, size_mb, customer_key, created_ms FROM workspaces"

static const char *kind_of(const char *parent_id)
{
    return *parent_id ? "checkpoint" : "workspace";
}

static bool is_valid_name(const char *name)
{
    return *name && *name != '.' && *name != '-' &&
           name[strspn(name, RANDOM_ALPHANUMERIC "ABCDEFGHIJKLMNOPQRSTUVWXYZ-_.")] == '\0';
}

static void make_id(char id[static WORKSPACE_ID_SIZE])
{
    id[0] = 'v';
    random_text(id + 1, WORKSPACE_ID_SIZE - 1, RANDOM_ALPHANUMERIC);
}

int catalogue_add(struct store *store, struct workspace *workspace, const char *name, int64_t limit,
                  struct error *err)
{
    const char *kind = kind_of(workspace->parent_id);

    if (!is_valid_name(name) ||
        !slice_copy(slice_of(name), workspace->name, sizeof workspace->name))
        return fail(err, -EINVAL,
                    "a %s's name is 1 to %d letters, digits, '-', '_' or '.', and starts with "
                    "neither '-' nor '.'",
                    kind, WORKSPACE_NAME_SIZE - 1);
    make_id(workspace->id);
    workspace->created_unix_ms = clock_unix_ms();

    int r = store_run_durably(
        store,
        "INSERT INTO workspaces (id, team_id, parent_id, name, size_mb, sealed_key,"
        " customer_key, ready, created_ms, node) SELECT $1, $2, $3, $4, $5, '', $6, 0, $7, $9"
        " WHERE (SELECT count(*) FROM workspaces WHERE team_id = $2 AND parent_id = $3) < $8",
        STORE_ARGS(STORE_TEXT(workspace->id), STORE_TEXT(workspace->team_id),
                   STORE_TEXT(workspace->parent_id), STORE_TEXT(name),
                   STORE_INT(workspace->size_mb), STORE_INT(workspace->has_customer_key),
                   STORE_INT(workspace->created_unix_ms), STORE_INT(limit),
                   STORE_TEXT(node_self())),
        err);
    if (r == -EEXIST)
        return fail(err, r, "a %s named '%s' already exists", kind, name);
    if (r == 0)
        return fail(err, -EDQUOT, "there are %" PRId64 " %ss already; delete one first", limit,
                    kind);
    return r < 0 ? r : 0;
}

int catalogue_hold_room(struct store *store, const struct workspace *workspace, uint32_t more_mb,
                        char ret_id[static WORKSPACE_ID_SIZE], struct error *err)
{
    make_id(ret_id);
    return store_run(store,
                     "INSERT INTO workspaces (id, team_id, parent_id, name, size_mb, sealed_key,"
                     " customer_key, ready, created_ms, node)"
                     " VALUES ($1, $2, $3, $1, $4, '', 0, 0, $5, $6)",
                     STORE_ARGS(STORE_TEXT(ret_id), STORE_TEXT(workspace->team_id),
                                STORE_TEXT(workspace->id), STORE_INT(more_mb),
                                STORE_INT(clock_unix_ms()), STORE_TEXT(node_self())),
                     err);
}

int catalogue_set_ready(struct store *store, const struct workspace *workspace,
                        struct slice sealed_key, struct error *err)
{
    return store_run_durably(
        store, "UPDATE workspaces SET ready = 1, sealed_key = $2 WHERE id = $1",
        STORE_ARGS(STORE_TEXT(workspace->id), STORE_BLOB(sealed_key.ptr, sealed_key.len)), err);
}

int catalogue_set_size(struct store *store, const char *id, uint32_t size_mb, struct error *err)
{
    return store_run_durably(store, "UPDATE workspaces SET size_mb = $2 WHERE id = $1",
                             STORE_ARGS(STORE_TEXT(id), STORE_INT(size_mb)), err);
}

int catalogue_retire(struct store *store, const char *id, struct error *err)
{
    return store_run_durably(
        store, "UPDATE workspaces SET ready = 0, sealed_key = '' WHERE id = $1 OR parent_id = $1",
        STORE_ARGS(STORE_TEXT(id)), err);
}

int catalogue_remove(struct store *store, const char *id, struct error *err)
{
    return store_run_durably(store, "DELETE FROM workspaces WHERE id = $1",
                             STORE_ARGS(STORE_TEXT(id)), err);
}

int catalogue_check_room(struct store *store, const char *team_id, int64_t limit_mb,
                         struct error *err)
{
    _auto_rows_ struct store_rows rows = {0};

    if (store_query(store,
                    "SELECT CAST(coalesce(sum(size_mb), 0) AS BIGINT) FROM workspaces"
                    " WHERE team_id = $1",
                    STORE_ARGS(STORE_TEXT(team_id)), &rows, err) < 0)
        return err->code;
    int64_t total_mb = store_row(&rows, 0)->number;
    if (total_mb > limit_mb)
        return fail(err, -EDQUOT,
                    "the team's workspaces and checkpoints would take %" PRId64 " MB, and may take "
                    "%" PRId64 " (--team-workspaces-mb); delete some first",
                    total_mb, limit_mb);
    return 0;
}

static struct workspace workspace_of_row(const struct store_value *row)
{
    struct workspace workspace = {
        .size_mb = (uint32_t)row[4].number,
        .has_customer_key = row[5].number != 0,
        .created_unix_ms = row[6].number,
    };

    slice_copy(row[0].bytes, workspace.id, sizeof workspace.id);
    slice_copy(row[1].bytes, workspace.team_id, sizeof workspace.team_id);
    slice_copy(row[2].bytes, workspace.parent_id, sizeof workspace.parent_id);
    slice_copy(row[3].bytes, workspace.name, sizeof workspace.name);
    return workspace;
}

static int query_list(struct store *store, const char *sql, const struct store_value *args,
                      struct workspace **ret_list, struct error *err)
{
    _auto_rows_ struct store_rows rows = {0};

    int r = store_query(store, sql, args, &rows, err);
    if (r < 0)
        return r;

    *ret_list = xcalloc(rows.count, sizeof **ret_list);
    for (size_t i = 0; i < rows.count; i++)
        (*ret_list)[i] = workspace_of_row(store_row(&rows, i));
    return r;
}

static int take_first(int count, const struct workspace *list, const char *kind, const char *wanted,
                      struct workspace *ret_workspace, struct error *err)
{
    if (count <= 0)
        return count < 0 ? count : fail(err, -ENOENT, "%s '%.128s' was not found", kind, wanted);
    *ret_workspace = *list;
    return 0;
}

int catalogue_find(struct store *store, const char *team_id, const char *parent_id,
                   const char *id_or_name, struct workspace *ret_workspace, struct error *err)
{
    _auto_free_ struct workspace *list = NULL;

    int r = query_list(
        store,
        SELECT " WHERE team_id = $1 AND parent_id = $2 AND (id = $3 OR name = $3)"
               " AND ready = 1 ORDER BY id = $3 DESC",
        STORE_ARGS(STORE_TEXT(team_id), STORE_TEXT(parent_id), STORE_TEXT(id_or_name)), &list, err);
    return take_first(r, list, kind_of(parent_id), id_or_name, ret_workspace, err);
}

int catalogue_load(struct store *store, const char *id, struct workspace *ret_workspace,
                   struct error *err)
{
    _auto_free_ struct workspace *list = NULL;

    int r = query_list(store, SELECT " WHERE id = $1 AND parent_id = '' AND ready = 1",
                       STORE_ARGS(STORE_TEXT(id)), &list, err);
    return take_first(r, list, "workspace", id, ret_workspace, err);
}

int catalogue_load_key(struct store *store, const char *id, struct store_rows *ret_rows,
                       struct error *err)
{
    int r = store_query(store, "SELECT sealed_key FROM workspaces WHERE id = $1",
                        STORE_ARGS(STORE_TEXT(id)), ret_rows, err);
    return r == 0 ? fail(err, -ENOENT, "workspace '%s' was not found", id) : r;
}

int catalogue_list(struct store *store, const char *team_id, const char *parent_id,
                   struct workspace **ret_list, struct error *err)
{
    return query_list(
        store,
        SELECT " WHERE team_id = $1 AND parent_id = $2 AND ready = 1 ORDER BY created_ms, id",
        STORE_ARGS(STORE_TEXT(team_id), STORE_TEXT(parent_id)), ret_list, err);
}

int catalogue_list_unfinished(struct store *store, struct workspace **ret_list, struct error *err)
{
    return query_list(store, SELECT " WHERE ready = 0 AND node = $1",
                      STORE_ARGS(STORE_TEXT(node_self())), ret_list, err);
}
