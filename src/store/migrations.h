/* The schema, as numbered scripts in migrations/. A script that was released never changes. */
#pragma once

#include "store/store.h"

extern const char migration_001_core[];
extern const char migration_002_vault[];
extern const char migration_003_network[];
extern const char migration_004_workspaces[];
extern const char migration_005_receipts[];
extern const char migration_006_ledger[];
extern const char migration_007_models[];
extern const char migration_008_tasks[];
extern const char migration_009_templates[];
extern const char migration_010_isolation[];
extern const char migration_011_pausing[];
extern const char migration_012_audit[];
extern const char migration_013_mcp[];
extern const char migration_014_cluster[];
extern const char migration_015_console[];
extern const char migration_016_objects[];
extern const char migration_017_root_users[];

/* Applies what the database lacks, all or nothing. Refuses a database from a newer release. */
int store_migrate(struct store *store, struct error *err);
/* Runs several statements that take no values. */
int store_run_script(struct store *store, const char *script, struct error *err);
