/* The database. Callers write the SQL that SQLite and PostgreSQL share (TEXT, BIGINT and BYTEA
 * columns; $1, $2… for values), and know no engine; postgres.h lists what differs there. Safe
 * from any thread. */
#pragma once

#include "base/memory.h"
#include "base/slice.h"

struct store;

struct store_value {
    enum store_type {
        STORE_TYPE_END,
        STORE_TYPE_NULL,
        STORE_TYPE_INT,
        STORE_TYPE_TEXT,
        STORE_TYPE_BLOB,
    } type;
    int64_t number;
    struct slice bytes; /* in a result it is NUL-terminated, and "" for NULL */
};

#define STORE_NULL ((struct store_value){.type = STORE_TYPE_NULL})
#define STORE_INT(value) ((struct store_value){.type = STORE_TYPE_INT, .number = (int64_t)(value)})
#define STORE_TEXT(text) ((struct store_value){.type = STORE_TYPE_TEXT, .bytes = slice_of(text)})
#define STORE_BLOB(data, size) \
    ((struct store_value){.type = STORE_TYPE_BLOB, .bytes = {(const char *)(data), (size)}})
/* The values of $1, $2… A statement without any takes NULL. */
#define STORE_ARGS(...) ((const struct store_value[]){__VA_ARGS__, {STORE_TYPE_END}})

/* A whole result, copied out, so that reading it holds up nobody. Bound it with LIMIT. */
struct store_rows {
    size_t count, columns;
    struct store_value *cells;
};

#define _auto_store_ _cleanup_(store_close)
#define _auto_rows_ _cleanup_(store_rows_free)

/* In a store's folder, in place of a database: the URL of one on PostgreSQL. */
#define STORE_LINK "database"

/* Opens or makes the database in `folder`, or the one that it links to, and applies the migrations
 * that it lacks. Several processes may have it open. */
int store_open(const char *folder, struct store **ret_store, struct error *err);
/* The same, but a `url` that is not NULL goes before the link. */
int store_open_at(const char *folder, const char *url, struct store **ret_store, struct error *err);
void store_close(struct store **store);

/* The URL that store_open_at() would use, to be freed; NULL for SQLite. */
int store_locate(const char *folder, const char *url, char **ret_url, struct error *err);
int store_link(const char *folder, const char *url, struct error *err);
/* Whether it is on PostgreSQL, where other nodes may use it too. */
bool store_is_shared(const struct store *store);

/* One statement, which must be a string constant: it is compiled once, and found again by its
 * address. Returns the number of rows changed; -EEXIST if a key is taken. Outside a transaction
 * the change survives the death of any process, but may be lost in a power cut. */
int store_run(struct store *store, const char *sql, const struct store_value *args,
              struct error *err);
/* As store_run(), and returns the number of rows found. */
int store_query(struct store *store, const char *sql, const struct store_value *args,
                struct store_rows *ret_rows, struct error *err);
/* A row's columns. */
const struct store_value *store_row(const struct store_rows *rows, size_t index);
void store_rows_free(struct store_rows *rows);

/* A transaction excludes all other writers, and is on the disk once it is committed. store_end()
 * commits if `result` is not negative and rolls back otherwise; it returns `result`, or why the
 * commit failed:
 *     r = store_begin(store, err);
 *     return r < 0 ? r : store_end(store, do_the_work(store, err), err); */
int store_begin(struct store *store, struct error *err);
/* As store_begin(), but the commit does not wait for the disk: a power cut may lose it, whole. */
int store_begin_unsynced(struct store *store, struct error *err);
int store_end(struct store *store, int result, struct error *err);
/* store_run() in a transaction of its own. */
int store_run_durably(struct store *store, const char *sql, const struct store_value *args,
                      struct error *err);

/* Leaves no trace of deleted or replaced values in the database's files. If it fails,
 * store_maintain() tries again. */
int store_purge(struct store *store, struct error *err);
/* Housekeeping that waits for the disk. A server calls it every few seconds, off its fast path. */
int store_maintain(struct store *store, struct error *err);
