#include "store/migrations.h"

const char migration_016_objects[] =
    /* See objects/stock.h. `sweep_ms` is when its folder is next swept, or 0. */
    "CREATE TABLE shelves ("
    "  id TEXT PRIMARY KEY,"
    "  kind BIGINT NOT NULL,"
    "  subject TEXT NOT NULL,"
    "  sealed_key BYTEA NOT NULL,"
    "  epoch BIGINT NOT NULL DEFAULT 1,"
    "  serial BIGINT NOT NULL DEFAULT 0,"
    "  chunk_count BIGINT NOT NULL DEFAULT 0,"
    "  digest BYTEA,"
    "  detail TEXT NOT NULL DEFAULT '',"
    "  voucher TEXT NOT NULL DEFAULT '',"
    "  stored_ms BIGINT NOT NULL DEFAULT 0,"
    "  sweep_ms BIGINT NOT NULL DEFAULT 0,"
    "  UNIQUE (kind, subject));"
    "CREATE INDEX shelves_by_detail ON shelves (kind, detail);"
    "CREATE INDEX shelves_to_sweep ON shelves (sweep_ms) WHERE sweep_ms <> 0;"

    /* See objects/roots.h. Place 0 holds the default template that `base` names. */
    "CREATE TABLE shared_roots ("
    "  name TEXT PRIMARY KEY,"
    "  base TEXT NOT NULL,"
    "  ready BIGINT NOT NULL DEFAULT 0,"
    "  used_ms BIGINT NOT NULL);"
    "CREATE TABLE shared_layers ("
    "  root TEXT NOT NULL REFERENCES shared_roots (name) ON DELETE CASCADE,"
    "  place BIGINT NOT NULL,"
    "  subject TEXT NOT NULL,"
    "  PRIMARY KEY (root, place));"
    "CREATE INDEX shared_layers_by_subject ON shared_layers (subject);"
    "CREATE TABLE fetched_roots (node TEXT NOT NULL, name TEXT NOT NULL, PRIMARY KEY (node, name));"

    /* `absent` is 1 until a new owner has fetched the image. */
    "ALTER TABLE workspaces ADD COLUMN absent BIGINT NOT NULL DEFAULT 0;"
    "ALTER TABLE workspaces ADD COLUMN wanted_by TEXT NOT NULL DEFAULT '';"
    "CREATE INDEX workspaces_wanted ON workspaces (node) WHERE wanted_by <> '';"
    "CREATE INDEX workspaces_by_parent ON workspaces (parent_id);"
    "CREATE TABLE stale_images (node TEXT NOT NULL, id TEXT NOT NULL, PRIMARY KEY (node, id));"

    /* The time that was left to one that was paused only to be moved. */
    "ALTER TABLE sandboxes ADD COLUMN resume_s BIGINT NOT NULL DEFAULT 0;";
