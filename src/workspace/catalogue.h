/* What the store knows of workspaces and their checkpoints. */
#pragma once

#include "contract/protocol.h"
#include "store/team.h"

#define WORKSPACE_NAME_SIZE 129

struct workspace {
    char id[WORKSPACE_ID_SIZE];
    char team_id[TEAM_ID_SIZE];
    char parent_id[WORKSPACE_ID_SIZE]; /* of a checkpoint; otherwise empty */
    char name[WORKSPACE_NAME_SIZE];
    uint32_t size_mb;
    bool has_customer_key;
    int64_t created_unix_ms;
};

/* Gives it an id and takes its name, which is -EEXIST if it is in use. Nobody finds it before
 * catalogue_set_ready(). -EDQUOT if there are `limit` beside it already. */
int catalogue_add(struct store *store, struct workspace *workspace, const char *name, int64_t limit,
                  struct error *err);
/* Counts `more_mb` against its team until catalogue_remove(`ret_id`). The row is a checkpoint that
 * is never finished, so the next start clears one that a crash left. */
int catalogue_hold_room(struct store *store, const struct workspace *workspace, uint32_t more_mb,
                        char ret_id[static WORKSPACE_ID_SIZE], struct error *err);
int catalogue_set_ready(struct store *store, const struct workspace *workspace,
                        struct slice sealed_key, struct error *err);
int catalogue_set_size(struct store *store, const char *id, uint32_t size_mb, struct error *err);
/* Drops its key, and marks it and its checkpoints as unfinished. */
int catalogue_retire(struct store *store, const char *id, struct error *err);
int catalogue_remove(struct store *store, const char *id, struct error *err);
/* -EDQUOT if a team's sizes, unfinished ones included, add up to over `limit_mb`. */
int catalogue_check_room(struct store *store, const char *team_id, int64_t limit_mb,
                         struct error *err);

/* By id or by name, among a team's workspaces, or with a `parent_id` among its checkpoints. */
int catalogue_find(struct store *store, const char *team_id, const char *parent_id,
                   const char *id_or_name, struct workspace *ret_workspace, struct error *err);
/* A workspace of any team, for a caller that has checked its token. */
int catalogue_load(struct store *store, const char *id, struct workspace *ret_workspace,
                   struct error *err);
int catalogue_load_key(struct store *store, const char *id, struct store_rows *ret_rows,
                       struct error *err);

/* These return the count, oldest first, in an array to be freed. */
int catalogue_list(struct store *store, const char *team_id, const char *parent_id,
                   struct workspace **ret_list, struct error *err);
int catalogue_list_unfinished(struct store *store, struct workspace **ret_list, struct error *err);
