#include "store/migrations.h"

const char migration_013_mcp[] =
    /* `sandbox_id` is "" for none, and `recipe` is how the next sandbox is to be made. */
    "CREATE TABLE mcp_sessions ("
    "  team_id TEXT NOT NULL REFERENCES teams (id) ON DELETE CASCADE,"
    "  id TEXT NOT NULL,"
    "  used_ms BIGINT NOT NULL,"
    "  sandbox_id TEXT NOT NULL,"
    "  recipe TEXT NOT NULL,"
    "  PRIMARY KEY (team_id, id));"
    "CREATE INDEX mcp_sessions_by_use ON mcp_sessions (team_id, used_ms);";
