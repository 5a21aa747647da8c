#include "store/postgres/scrub.h"

/* A rewrite keeps everyone out of its table. */
#define TABLE_MAX_BYTES (8 * MIB)
/* For all nodes: how many changes the table had had when it was last rewritten. */
#define SETTING_PREFIX "scrubbed/"

int scrub_changed_tables(struct store *store, scrub_runner *run, struct error *err)
{
    _auto_rows_ struct store_rows due = {0};

    int r = store_query(
        store,
        "SELECT quote_ident(relname), CAST(n_tup_upd + n_tup_del AS TEXT),"
        " CAST(pg_relation_filenode(relid) AS BIGINT) FROM pg_stat_user_tables t"
        " WHERE schemaname = current_schema() AND EXISTS (SELECT 1 FROM pg_attribute"
        "  WHERE attrelid = t.relid AND atttypid = CAST('bytea' AS regtype))"
        " AND CAST(n_tup_upd + n_tup_del AS TEXT) <> coalesce((SELECT value FROM settings"
        "  WHERE name = '" SETTING_PREFIX "' || quote_ident(relname)), '0')"
        " AND pg_total_relation_size(relid) <= $1",
        STORE_ARGS(STORE_INT(TABLE_MAX_BYTES)), &due, err);

    for (size_t i = 0; r >= 0 && i < due.count; i++) {
        const struct store_value *row = store_row(&due, i);
        /* If it waited, as for a backup, all others would wait behind it. */
        _auto_free_ char *rewrite = xasprintf("VACUUM (FULL, SKIP_LOCKED) %s", row[0].bytes.ptr);

        if (run(store, rewrite, err) < 0)
            return err->code;
        r = store_run(store,
                      "INSERT INTO settings SELECT '" SETTING_PREFIX "' || $1, $2"
                      " WHERE CAST(pg_relation_filenode(CAST($1 AS regclass)) AS BIGINT) <> $3"
                      " ON CONFLICT (name) DO UPDATE SET value = excluded.value",
                      STORE_ARGS(row[0], row[1], row[2]), err);
    }
    return r < 0 ? r : 0;
}
