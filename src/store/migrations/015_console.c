#include "store/migrations.h"

const char migration_015_console[] =
    /* The key that made this one over the API, or NULL if the operator did. */
    "ALTER TABLE api_keys ADD COLUMN maker_id TEXT;"
    "CREATE INDEX api_keys_by_maker ON api_keys (maker_id);"

    /* A link becomes a session when it is used, under another hash. */
    "CREATE TABLE console_sessions ("
    "  hash TEXT PRIMARY KEY,"
    "  key_id TEXT NOT NULL REFERENCES api_keys (id) ON DELETE CASCADE,"
    "  is_link BIGINT NOT NULL,"
    "  expires_ms BIGINT NOT NULL);"
    "CREATE INDEX console_sessions_by_key ON console_sessions (key_id, expires_ms);";
