#include "store/migrations.h"

const char migration_002_vault[] =
    /* One row: the public half of the master key in force. */
    "CREATE TABLE vault ("
    "  id BIGINT PRIMARY KEY CHECK (id = 1),"
    "  public_key BYTEA NOT NULL);"

    "CREATE TABLE team_keys ("
    "  team_id TEXT PRIMARY KEY REFERENCES teams (id) ON DELETE CASCADE,"
    "  wrapped BYTEA NOT NULL);"

    /* `reference` is what follows "${e2b.secrets.": the name, or a random stand-in for it. */
    "CREATE TABLE secrets ("
    "  id TEXT PRIMARY KEY,"
    "  team_id TEXT NOT NULL REFERENCES teams (id) ON DELETE CASCADE,"
    "  name TEXT NOT NULL,"
    "  reference TEXT NOT NULL,"
    "  version BIGINT NOT NULL,"
    "  metadata TEXT NOT NULL,"
    "  sealed BYTEA NOT NULL,"
    "  created_ms BIGINT NOT NULL,"
    "  updated_ms BIGINT NOT NULL,"
    "  UNIQUE (team_id, name),"
    "  UNIQUE (team_id, reference));";
