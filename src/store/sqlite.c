/* The store on SQLite: one connection behind a lock, and a second one for checkpoints. */
#include "store/engine.h"

#include <errno.h>
#include <fcntl.h>
#include <sqlite3.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/thread.h"
#include "store/migrations.h"
#include "store/setting.h"

#define BUSY_TIMEOUT_MS 10000
#define CHECKPOINT_RETRY_MS 5
#define CHECKPOINT_PAGES 1000
#define CHECKPOINT_PAGES_URGENT (16 * CHECKPOINT_PAGES)

struct compiled {
    const char *sql;
    sqlite3_stmt *statement;
};

struct sqlite {
    struct store base;
    pthread_mutex_t lock; /* recursive: a transaction holds it from its start to its end */
    sqlite3 *db;
    struct compiled *compiled;
    size_t compiled_count;

    pthread_mutex_t checkpoint_lock; /* taken before `lock` */
    sqlite3 *checkpoint_db;
    bool owes_purge; /* under `checkpoint_lock` */
    _Atomic int log_pages;
};

static int fail_sqlite(sqlite3 *db, struct error *err)
{
    int code = -EIO;

    switch (sqlite3_extended_errcode(db)) {
    case SQLITE_CONSTRAINT_PRIMARYKEY:
    case SQLITE_CONSTRAINT_UNIQUE:
        code = -EEXIST;
        break;
    case SQLITE_BUSY:
        code = -EBUSY;
        break;
    case SQLITE_FULL:
        code = -ENOSPC;
        break;
    default:
        break;
    }
    return fail(err, code, "database: %s", sqlite3_errmsg(db));
}

static int run_script(struct store *base, const char *script, struct error *err)
{
    struct sqlite *store = (struct sqlite *)base;
    WITH_LOCK(&store->lock);

    if (sqlite3_exec(store->db, script, NULL, NULL, NULL) != SQLITE_OK)
        return fail_sqlite(store->db, err);
    return 0;
}

static int open_connection(const char *folder, sqlite3 **db, struct error *err)
{
    /* In write-ahead mode NORMAL syncs only around checkpoints, and still cannot corrupt. */
    static const char settings[] = "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
                                   "PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON;"
                                   "PRAGMA temp_store = MEMORY;";
    _auto_free_ char *path = xasprintf("%s/areia.db", folder);

    if (sqlite3_open_v2(path, db, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX,
                        NULL) != SQLITE_OK ||
        sqlite3_busy_timeout(*db, BUSY_TIMEOUT_MS) != SQLITE_OK ||
        sqlite3_exec(*db, settings, NULL, NULL, NULL) != SQLITE_OK)
        return fail_sqlite(*db, err);
    return 0;
}

/* Takes the place of SQLite's own hook, which would make some unlucky commit wait for the disk. */
static int note_log_size(void *context, sqlite3 *db, const char *name, int pages)
{
    struct sqlite *store = context;

    store->log_pages = pages;
    if (pages >= CHECKPOINT_PAGES_URGENT)
        sqlite3_wal_checkpoint(db, name);
    return SQLITE_OK;
}

static void close_all(struct store *base)
{
    struct sqlite *closing = (struct sqlite *)base;

    for (size_t i = 0; i < closing->compiled_count; i++)
        sqlite3_finalize(closing->compiled[i].statement);
    free(closing->compiled);
    sqlite3_close(closing->checkpoint_db);
    sqlite3_close(closing->db);
}

static sqlite3_stmt *compile(struct sqlite *store, const char *sql)
{
    sqlite3_stmt *statement = NULL;

    for (size_t i = 0; i < store->compiled_count; i++)
        if (store->compiled[i].sql == sql)
            return store->compiled[i].statement;

    if (sqlite3_prepare_v3(store->db, sql, -1, SQLITE_PREPARE_PERSISTENT, &statement, NULL))
        return NULL;
    store->compiled =
        xreallocarray(store->compiled, store->compiled_count + 1, sizeof *store->compiled);
    store->compiled[store->compiled_count++] = (struct compiled){sql, statement};
    return statement;
}

static int bind_value(sqlite3_stmt *statement, int index, const struct store_value *value)
{
    const char *bytes = value->bytes.len ? value->bytes.ptr : "";

    switch (value->type) {
    case STORE_TYPE_INT:
        return sqlite3_bind_int64(statement, index, value->number);
    case STORE_TYPE_TEXT:
        return sqlite3_bind_text64(statement, index, bytes, value->bytes.len, SQLITE_STATIC,
                                   SQLITE_UTF8);
    case STORE_TYPE_BLOB:
        return sqlite3_bind_blob64(statement, index, bytes, value->bytes.len, SQLITE_STATIC);
    default:
        return sqlite3_bind_null(statement, index);
    }
}

/* To SQLite "$2" is a name, and its index depends on where it first appears. */
static int bind_all(sqlite3_stmt *statement, const struct store_value *args, struct error *err)
{
    int64_t count = 0, number = 0;

    while (args && args[count].type != STORE_TYPE_END)
        count++;

    for (int index = 1; index <= sqlite3_bind_parameter_count(statement); index++) {
        struct slice name = slice_of(sqlite3_bind_parameter_name(statement, index));

        if (!args || !slice_take_prefix(&name, "$") || !slice_to_int(name, 1, count, &number))
            return fail(err, -EIO, "database: a value is missing for: %s", sqlite3_sql(statement));
        if (bind_value(statement, index, &args[number - 1]) != SQLITE_OK)
            return fail_sqlite(sqlite3_db_handle(statement), err);
    }
    return 0;
}

static struct store_value copy_column(sqlite3_stmt *statement, int column)
{
    int type = sqlite3_column_type(statement, column);

    if (type == SQLITE_NULL)
        return (struct store_value){STORE_TYPE_NULL, 0, SLICE("")};
    if (type == SQLITE_INTEGER)
        return (struct store_value){STORE_TYPE_INT, sqlite3_column_int64(statement, column),
                                    SLICE("")};

    const char *bytes = sqlite3_column_blob(statement, column);
    return store_cell_of(type == SQLITE_BLOB ? STORE_TYPE_BLOB : STORE_TYPE_TEXT,
                         (struct slice){bytes, (size_t)sqlite3_column_bytes(statement, column)});
}

static int collect_rows(sqlite3_stmt *statement, struct store_rows *rows, struct error *err)
{
    size_t capacity = 0;
    int step;

    rows->columns = (size_t)sqlite3_column_count(statement);
    while ((step = sqlite3_step(statement)) == SQLITE_ROW) {
        if (rows->count == capacity) {
            capacity = 2 * capacity + 1;
            rows->cells = xreallocarray(rows->cells, capacity * rows->columns, sizeof *rows->cells);
        }
        for (size_t i = 0; i < rows->columns; i++)
            rows->cells[rows->count * rows->columns + i] = copy_column(statement, (int)i);
        rows->count++;
    }
    return step == SQLITE_DONE ? 0 : fail_sqlite(sqlite3_db_handle(statement), err);
}

static int query(struct store *base, const char *sql, const struct store_value *args,
                 struct store_rows *ret_rows, struct error *err)
{
    struct sqlite *store = (struct sqlite *)base;
    struct store_rows rows = {0};
    WITH_LOCK(&store->lock);

    sqlite3_stmt *statement = compile(store, sql);
    if (!statement)
        return fail_sqlite(store->db, err);

    int r = bind_all(statement, args, err);
    if (r == 0)
        r = collect_rows(statement, &rows, err);
    sqlite3_reset(statement);
    sqlite3_clear_bindings(statement);
    if (r < 0) {
        store_rows_free(&rows);
        return r;
    }
    *ret_rows = rows;
    return sqlite3_changes(store->db);
}

static int end(struct store *base, int result, struct error *err)
{
    struct sqlite *store = (struct sqlite *)base;
    struct error ignored;

    if (result >= 0 && run_script(base, "COMMIT", err) < 0)
        result = err->code;
    if (!sqlite3_get_autocommit(store->db))
        run_script(base, "ROLLBACK", &ignored);
    run_script(base, "PRAGMA synchronous = NORMAL", &ignored);
    pthread_mutex_unlock(&store->lock);
    return result;
}

static int begin(struct store *base, bool synced, struct error *err)
{
    pthread_mutex_lock(&((struct sqlite *)base)->lock);

    int r = run_script(
        base, synced ? "PRAGMA synchronous = FULL; BEGIN IMMEDIATE" : "BEGIN IMMEDIATE", err);
    return r < 0 ? end(base, r, err) : 0;
}

/* SQLite waits for readers and writers, but not for the checkpoint of another process. */
static int checkpoint(struct sqlite *store, int mode, int patience_ms, struct error *err)
{
    int64_t deadline = deadline_in(patience_ms);

    for (;;) {
        sqlite3_busy_timeout(store->checkpoint_db, deadline_poll_timeout(deadline));
        int result = sqlite3_wal_checkpoint_v2(store->checkpoint_db, NULL, mode, NULL, NULL);

        if (result == SQLITE_OK)
            return 0;
        if (result != SQLITE_BUSY || clock_now_ms() >= deadline)
            return fail_sqlite(store->checkpoint_db, err);
        clock_sleep_ms(CHECKPOINT_RETRY_MS);
    }
}

/* secure_delete has zeroed the values in the newest pages; the older ones are in the log. */
static int truncate_log(struct sqlite *store, int patience_ms, struct error *err)
{
    WITH_LOCK(&store->lock);

    int r = checkpoint(store, SQLITE_CHECKPOINT_TRUNCATE, patience_ms, err);
    store->owes_purge = r < 0;
    return r;
}

static int purge(struct store *base, struct error *err)
{
    struct sqlite *store = (struct sqlite *)base;
    WITH_LOCK(&store->checkpoint_lock);

    return truncate_log(store, BUSY_TIMEOUT_MS, err);
}

static int maintain(struct store *base, struct error *err)
{
    struct sqlite *store = (struct sqlite *)base;
    char now[TIMESTAMP_SIZE];
    WITH_LOCK(&store->checkpoint_lock);

    /* It does not wait for the reader that is in the way, because every request would wait too. */
    if (store->owes_purge)
        return truncate_log(store, 0, err);
    if (store->log_pages < CHECKPOINT_PAGES)
        return 0;
    store->log_pages = 0;
    int r = checkpoint(store, SQLITE_CHECKPOINT_PASSIVE, BUSY_TIMEOUT_MS, err);

    /* The first write after a checkpoint syncs the log's new header. Let it be this one. */
    return r < 0 ? r : setting_write(base, "checkpointed", clock_format(clock_unix_ms(), now), err);
}

int sqlite_open(const char *folder, struct store **ret_store, struct error *err)
{
    static const struct store_engine engine = {query, run_script, begin,    end,
                                               purge, maintain,   close_all};

    /* Switching a new database to write-ahead mode does not wait for others, so they take turns. */
    _auto_close_ int turn = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (turn < 0 || flock(turn, LOCK_EX) < 0)
        return fail_errno(err, "open the store in %s", folder);

    struct sqlite *store = xcalloc(1, sizeof *store);
    _auto_store_ struct store *base = &store->base;
    *store = (struct sqlite){
        .base.engine = &engine,
        .lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP,
        .checkpoint_lock = PTHREAD_MUTEX_INITIALIZER,
    };
    if (open_connection(folder, &store->db, err) < 0 ||
        open_connection(folder, &store->checkpoint_db, err) < 0 || store_migrate(base, err) < 0)
        return fail_context(err, "open the store in %s", folder);

    sqlite3_wal_hook(store->db, note_log_size, store);
    *ret_store = take_ptr(&base);
    return 0;
}
