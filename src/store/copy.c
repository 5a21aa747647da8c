#include "store/copy.h"

#include <errno.h>
#include <string.h>

#include "base/buffer.h"

#define STATEMENT_MAX (4 * KIB)

/* A store knows a statement by its address, so these stay for as long as the process. */
struct statements {
    struct statements *earlier;
    char *read, *write, *count;
};

static struct statements *statements_for(const char *table, int64_t columns)
{
    static struct statements *latest;
    _auto_buffer_ struct buffer values = BUFFER(STATEMENT_MAX);
    struct statements *made = xcalloc(1, sizeof *made);

    for (int i = 1; i <= columns; i++)
        buffer_printf(&values, "%s$%d", i > 1 ? ", " : "", i);
    *made = (struct statements){
        .earlier = latest,
        .read =
            xasprintf("SELECT rowid, * FROM \"%s\" WHERE rowid > $1 ORDER BY 1 LIMIT 16", table),
        .write = xasprintf("INSERT INTO \"%s\" VALUES (%s)", table, buffer_text(&values)),
        .count = xasprintf("SELECT COUNT(*) FROM \"%s\"", table),
    };
    return latest = made;
}

static int count_rows(struct store *store, const struct statements *sql, struct error *err)
{
    _auto_rows_ struct store_rows rows = {0};

    int r = store_query(store, sql->count, NULL, &rows, err);
    return r <= 0 ? r : (int)store_row(&rows, 0)->number;
}

static int copy_rows(struct store *from, struct store *to, const struct statements *sql,
                     struct error *err)
{
    for (int64_t after = INT64_MIN;;) {
        _auto_rows_ struct store_rows rows = {0};

        int r = store_query(from, sql->read, STORE_ARGS(STORE_INT(after)), &rows, err);
        if (r <= 0)
            return r;

        _auto_free_ struct store_value *args = xcalloc(rows.columns, sizeof *args);
        for (size_t i = 0; i < rows.count; i++) {
            after = store_row(&rows, i)->number;
            memcpy(args, store_row(&rows, i) + 1, (rows.columns - 1) * sizeof *args);
            if (store_run(to, sql->write, args, err) < 0)
                return err->code;
        }
    }
}

static int copy_table(struct store *from, struct store *to, const struct statements *sql,
                      struct error *err)
{
    int r = count_rows(to, sql, err);
    if (r > 0)
        return fail(err, -ENOTEMPTY, "the database is in use; name a new, empty one");
    if (r < 0 || copy_rows(from, to, sql, err) < 0)
        return err->code;

    int wanted = count_rows(from, sql, err),
        copied = wanted < 0 ? wanted : count_rows(to, sql, err);
    return copied == wanted || copied < 0 ? copied : fail(err, -EBUSY, "it changed meanwhile");
}

int store_copy(struct store *from, struct store *to, struct error *err)
{
    _auto_rows_ struct store_rows tables = {0};
    int total = 0;

    /* In the order of their making, which is that of their references. */
    if (store_query(from,
                    "SELECT name, (SELECT COUNT(*) FROM pragma_table_info(s.name))"
                    " FROM sqlite_master AS s WHERE type = 'table' AND name <> 'migrations'"
                    " ORDER BY rowid",
                    NULL, &tables, err) < 0)
        return err->code;

    for (size_t i = 0; i < tables.count; i++) {
        const struct store_value *table = store_row(&tables, i);

        int r = copy_table(from, to, statements_for(table[0].bytes.ptr, table[1].number), err);
        if (r < 0)
            return fail_context(err, "copy %s", table[0].bytes.ptr);
        total += r;
    }
    return total;
}
