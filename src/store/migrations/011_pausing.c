#include "store/migrations.h"

/* While `depth` is not 0, `end_ms` is the time of the pause. */
const char migration_011_pausing[] =
    "ALTER TABLE sandboxes ADD COLUMN depth BIGINT NOT NULL DEFAULT 0;"
    "ALTER TABLE sandboxes ADD COLUMN on_timeout BIGINT NOT NULL DEFAULT 0;"
    "ALTER TABLE sandboxes ADD COLUMN auto_resume BIGINT NOT NULL DEFAULT 0;"
    "ALTER TABLE sandboxes ADD COLUMN timeout_s BIGINT NOT NULL DEFAULT 0;"
    "ALTER TABLE sandboxes ADD COLUMN retention_s BIGINT NOT NULL DEFAULT 0;"
    "ALTER TABLE sandboxes ADD COLUMN expires_ms BIGINT NOT NULL DEFAULT 0;"
    "ALTER TABLE sandboxes ADD COLUMN pause_note TEXT NOT NULL DEFAULT '';"
    "ALTER TABLE sandboxes ADD COLUMN saved_id TEXT NOT NULL DEFAULT '';"
    "ALTER TABLE sandboxes ADD COLUMN setup BYTEA;" /* sealed, and NULL once it has ended */
    "ALTER TABLE sandboxes ADD COLUMN past_cpu_ns BIGINT NOT NULL DEFAULT 0;"
    "ALTER TABLE sandboxes ADD COLUMN past_oom_kills BIGINT NOT NULL DEFAULT 0;"
    "ALTER TABLE sandboxes ADD COLUMN past_peak_bytes BIGINT NOT NULL DEFAULT 0;"
    "CREATE INDEX sandboxes_paused ON sandboxes (team_id) WHERE cause = 0 AND depth <> 0;"

    "ALTER TABLE sandbox_networks ADD COLUMN suspended BIGINT NOT NULL DEFAULT 0;"

    /* `ready` is 0 while the image may be missing, and while a fork uses it. `sandbox_id` is the
     * source, which a snapshot outlasts. */
    "CREATE TABLE saved_states ("
    "  id TEXT PRIMARY KEY,"
    "  team_id TEXT NOT NULL REFERENCES teams (id) ON DELETE CASCADE,"
    "  sandbox_id TEXT NOT NULL,"
    "  purpose BIGINT NOT NULL,"
    "  has_memory BIGINT NOT NULL,"
    "  root TEXT NOT NULL,"
    "  cpu BIGINT NOT NULL,"
    "  memory_mb BIGINT NOT NULL,"
    "  disk_mb BIGINT NOT NULL,"
    "  isolation BIGINT NOT NULL,"
    "  mounts TEXT NOT NULL,"
    "  sealed_key BYTEA NOT NULL,"
    "  setup BYTEA NOT NULL,"
    "  ready BIGINT NOT NULL DEFAULT 0,"
    "  bytes BIGINT NOT NULL DEFAULT 0,"
    "  used_ms BIGINT NOT NULL);"
    "CREATE INDEX saved_states_by_team ON saved_states (team_id, purpose, root);";
