#include "store/migrations.h"

/* A row is an image: a workspace, or with a `parent_id` one of its checkpoints, which has no key
 * of its own. `ready` is 0 while the image may be missing or unfinished. */
const char migration_004_workspaces[] =
    "CREATE TABLE workspaces ("
    "  id TEXT PRIMARY KEY,"
    "  team_id TEXT NOT NULL REFERENCES teams (id),"
    "  parent_id TEXT NOT NULL,"
    "  name TEXT NOT NULL,"
    "  size_mb BIGINT NOT NULL,"
    "  sealed_key BYTEA NOT NULL,"
    "  customer_key BIGINT NOT NULL,"
    "  ready BIGINT NOT NULL,"
    "  created_ms BIGINT NOT NULL,"
    "  UNIQUE (team_id, parent_id, name));"

    "ALTER TABLE sandboxes ADD COLUMN mounts TEXT NOT NULL DEFAULT '[]';";
