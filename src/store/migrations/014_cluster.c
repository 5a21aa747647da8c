#include "store/migrations.h"

const char migration_014_cluster[] =
    /* Times are the database's. `buried` is 1 once what a dead node owned has been dealt with, and
     * `templates` lists the roots that it has, each between commas. */
    "CREATE TABLE nodes ("
    "  id TEXT PRIMARY KEY,"
    "  name TEXT NOT NULL,"
    "  address TEXT NOT NULL,"
    "  state BIGINT NOT NULL DEFAULT 0,"
    "  buried BIGINT NOT NULL DEFAULT 0,"
    "  epoch BIGINT NOT NULL DEFAULT 1,"
    "  renewed_ms BIGINT NOT NULL,"
    "  lease_end_ms BIGINT NOT NULL,"
    "  sandboxes BIGINT NOT NULL DEFAULT 0,"
    "  room BIGINT NOT NULL DEFAULT 0,"
    "  free_mb BIGINT NOT NULL DEFAULT 0,"
    "  isolations BIGINT NOT NULL DEFAULT 0,"
    "  templates TEXT NOT NULL DEFAULT '');"

    "ALTER TABLE sandboxes ADD COLUMN node TEXT NOT NULL DEFAULT 'local';"
    "ALTER TABLE workspaces ADD COLUMN node TEXT NOT NULL DEFAULT 'local';"
    "ALTER TABLE template_builds ADD COLUMN node TEXT NOT NULL DEFAULT 'local';"
    "ALTER TABLE saved_states ADD COLUMN node TEXT NOT NULL DEFAULT 'local';"
    "CREATE INDEX sandboxes_by_node ON sandboxes (node, id) WHERE cause = 0;"
    "CREATE INDEX sandboxes_running ON sandboxes (team_id, idempotency_key) WHERE cause = 0;"
    "CREATE INDEX tasks_running ON tasks (owner) WHERE status = 'running';"

    /* In a cluster, a team's key is also sealed to the server's, for the other gateways. */
    "ALTER TABLE team_keys ADD COLUMN for_nodes BYTEA;"
    "ALTER TABLE teams ADD COLUMN secret_changes BIGINT NOT NULL DEFAULT 0;";
