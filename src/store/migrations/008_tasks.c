#include "store/migrations.h"

const char migration_008_tasks[] =
    /* `owner` is the gateway that runs it. `summary` is sealed. */
    "CREATE TABLE tasks ("
    "  id TEXT PRIMARY KEY,"
    "  team_id TEXT NOT NULL REFERENCES teams (id) ON DELETE CASCADE,"
    "  version BIGINT NOT NULL,"
    "  owner TEXT NOT NULL,"
    "  sandbox_id TEXT NOT NULL,"
    "  created_ms BIGINT NOT NULL,"
    "  status TEXT NOT NULL,"
    "  cancel_asked BIGINT NOT NULL DEFAULT 0,"
    "  kept_bytes BIGINT NOT NULL DEFAULT 0,"
    "  summary BYTEA NOT NULL);"
    "CREATE INDEX tasks_by_start ON tasks (team_id, created_ms, id);"

    "CREATE TABLE task_parts ("
    "  task_id TEXT NOT NULL REFERENCES tasks (id) ON DELETE CASCADE,"
    "  kind TEXT NOT NULL,"
    "  number BIGINT NOT NULL,"
    "  sealed BYTEA NOT NULL,"
    "  PRIMARY KEY (task_id, kind, number));";
