#include "store/migrations.h"

const char migration_005_receipts[] =
    /* A row comes once the sandbox is erased. `changes` is sealed, and NULL if they were lost. */
    "CREATE TABLE sandbox_receipts ("
    "  sandbox_id TEXT PRIMARY KEY REFERENCES sandboxes (id) ON DELETE CASCADE,"
    "  cpu_ns BIGINT NOT NULL,"
    "  memory_peak_bytes BIGINT NOT NULL,"
    "  oom_kills BIGINT NOT NULL,"
    "  changes BYTEA);"

    /* By name, because a receipt outlasts the secret. */
    "CREATE TABLE sandbox_secrets ("
    "  sandbox_id TEXT NOT NULL REFERENCES sandboxes (id) ON DELETE CASCADE,"
    "  name TEXT NOT NULL,"
    "  PRIMARY KEY (sandbox_id, name));";
