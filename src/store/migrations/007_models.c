#include "store/migrations.h"

const char migration_007_models[] =
    /* One row: the key for what belongs to no team, wrapped as a team's is. */
    "CREATE TABLE server_key ("
    "  owner TEXT PRIMARY KEY,"
    "  wrapped BYTEA NOT NULL,"
    "  public_key BYTEA NOT NULL);"

    /* `sealed_key` is empty for a provider that needs none. */
    "CREATE TABLE providers ("
    "  name TEXT PRIMARY KEY,"
    "  kind TEXT NOT NULL,"
    "  url TEXT NOT NULL,"
    "  sealed_key BYTEA NOT NULL);"

    /* Prices are for a million tokens, and -1 where there is none. */
    "CREATE TABLE models ("
    "  name TEXT PRIMARY KEY,"
    "  provider TEXT NOT NULL REFERENCES providers (name) ON DELETE CASCADE,"
    "  remote_id TEXT NOT NULL,"
    "  input_price BIGINT NOT NULL,"
    "  cached_price BIGINT NOT NULL,"
    "  output_price BIGINT NOT NULL,"
    "  max_output BIGINT NOT NULL,"
    "  has_tools BIGINT NOT NULL,"
    "  has_images BIGINT NOT NULL,"
    "  is_synced BIGINT NOT NULL);"
    "CREATE INDEX models_by_origin ON models (is_synced, provider);"

    /* Both lists are separated by commas, and empty for the default. */
    "CREATE TABLE model_rules ("
    "  kind TEXT PRIMARY KEY,"
    "  models TEXT NOT NULL,"
    "  words TEXT NOT NULL);";
