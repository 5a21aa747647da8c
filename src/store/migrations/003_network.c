#include "store/migrations.h"

/* `request` is sealed, and NULL once the sandbox has ended. `record` is JSON, and comes then. */
const char migration_003_network[] =
    "CREATE TABLE sandbox_networks ("
    "    sandbox_id TEXT PRIMARY KEY REFERENCES sandboxes (id) ON DELETE CASCADE,"
    "    team_id TEXT NOT NULL,"
    "    request BYTEA,"
    "    record TEXT"
    ");";
