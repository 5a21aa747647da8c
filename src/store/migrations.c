#include "store/migrations.h"

#include <errno.h>

/* A script's number is its place here, from 1. */
static const char *const scripts[] = {
    migration_001_core,       migration_002_vault,      migration_003_network,
    migration_004_workspaces, migration_005_receipts,   migration_006_ledger,
    migration_007_models,     migration_008_tasks,      migration_009_templates,
    migration_010_isolation,  migration_011_pausing,    migration_012_audit,
    migration_013_mcp,        migration_014_cluster,    migration_015_console,
    migration_016_objects,    migration_017_root_users,
};

static int apply(struct store *store, size_t number, struct error *err)
{
    int r = store_run(store, "INSERT INTO migrations (number) VALUES ($1) ON CONFLICT DO NOTHING",
                      STORE_ARGS(STORE_INT(number)), err);
    if (r > 0)
        r = store_run_script(store, scripts[number - 1], err);
    return r < 0 ? fail_context(err, "migration %zu", number) : 0;
}

static int apply_all(struct store *store, struct error *err)
{
    _auto_rows_ struct store_rows unknown = {0};

    int r = store_run_script(
        store, "CREATE TABLE IF NOT EXISTS migrations (number BIGINT PRIMARY KEY)", err);
    if (r >= 0)
        r = store_query(store, "SELECT number FROM migrations WHERE number > $1",
                        STORE_ARGS(STORE_INT(ARRAY_SIZE(scripts))), &unknown, err);
    if (r > 0)
        return fail(err, -ENOTSUP, "it was written by a newer release of Areia");

    for (size_t number = 1; r >= 0 && number <= ARRAY_SIZE(scripts); number++)
        r = apply(store, number, err);
    return r;
}

int store_migrate(struct store *store, struct error *err)
{
    int r = store_begin(store, err);

    return r < 0 ? r : store_end(store, apply_all(store, err), err);
}
