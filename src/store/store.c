/* Chooses the database, and passes each call on to it. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "store/engine.h"
#include "store/migrations.h"
#include "store/postgres.h"
#include "store/snapshot.h"

#define LINK_FORMAT "areia-database-1 "
#define LINK_MAX (8 * KIB)

int store_link(const char *folder, const char *url, struct error *err)
{
    _auto_free_ char *path = xasprintf("%s/" STORE_LINK, folder);
    _auto_free_ char *text = xasprintf(LINK_FORMAT "%s\n", url);

    return file_replace(path, slice_of(text), 0600, true, err);
}

int store_locate(const char *folder, const char *url, char **ret_url, struct error *err)
{
    _auto_free_ char *link = xasprintf("%s/" STORE_LINK, folder);
    _auto_free_ char *file = xasprintf("%s/" STORE_FILE, folder);
    _auto_wipe_buffer_ struct buffer text = BUFFER(LINK_MAX);

    int r = file_read(AT_FDCWD, link, &text, err);
    if (r < 0 && r != -ENOENT)
        return r;
    if (r < 0 && url && access(file, F_OK) == 0)
        return fail(err, -ENOTEMPTY,
                    "this data folder has a store of its own, which --database would hide; move "
                    "it there with `areia migrate`, or use an empty folder");
    if (r < 0 || url) {
        *ret_url = url ? xstrdup(url) : NULL;
        return 0;
    }

    struct slice rest = buffer_slice(&text);
    if (!slice_take_prefix(&rest, LINK_FORMAT))
        return fail(err, -EBADMSG, "%s is damaged, or is from a newer release", link);
    *ret_url = slice_dup(slice_trim(rest));
    return 0;
}

int store_open_at(const char *folder, const char *url, struct store **ret_store, struct error *err)
{
    _auto_store_ struct store *store = NULL;
    _auto_free_ char *found = NULL;

    if (store_locate(folder, url, &found, err) < 0)
        return err->code;
    if (!found)
        return sqlite_open(folder, ret_store, err);
    if (postgres_open(found, &postgres_defaults, &store, err) < 0 || store_migrate(store, err) < 0)
        return fail_context(err, "open the store in PostgreSQL");
    *ret_store = take_ptr(&store);
    return 0;
}

int store_open(const char *folder, struct store **ret_store, struct error *err)
{
    return store_open_at(folder, NULL, ret_store, err);
}

void store_close(struct store **store)
{
    _auto_free_ struct store *closing = take_ptr(store);

    if (closing)
        closing->engine->close(closing);
}

bool store_is_shared(const struct store *store)
{
    return store->is_shared;
}

int store_run_script(struct store *store, const char *script, struct error *err)
{
    return store->engine->run_script(store, script, err);
}

int store_run(struct store *store, const char *sql, const struct store_value *args,
              struct error *err)
{
    _auto_rows_ struct store_rows unused = {0};

    return store->engine->query(store, sql, args, &unused, err);
}

int store_query(struct store *store, const char *sql, const struct store_value *args,
                struct store_rows *ret_rows, struct error *err)
{
    int r = store->engine->query(store, sql, args, ret_rows, err);

    return r < 0 ? r : (int)ret_rows->count;
}

struct store_value store_cell_of(enum store_type type, struct slice bytes)
{
    char *copy = xcalloc(bytes.len + 1, 1);

    if (bytes.len)
        memcpy(copy, bytes.ptr, bytes.len);
    return (struct store_value){type, 0, {copy, bytes.len}};
}

const struct store_value *store_row(const struct store_rows *rows, size_t index)
{
    return rows->cells + index * rows->columns;
}

void store_rows_free(struct store_rows *rows)
{
    for (size_t i = 0; i < rows->count * rows->columns; i++)
        if (rows->cells[i].type == STORE_TYPE_TEXT || rows->cells[i].type == STORE_TYPE_BLOB)
            free((char *)rows->cells[i].bytes.ptr);
    free(rows->cells);
    *rows = (struct store_rows){0};
}

int store_begin(struct store *store, struct error *err)
{
    return store->engine->begin(store, true, err);
}

int store_begin_unsynced(struct store *store, struct error *err)
{
    return store->engine->begin(store, false, err);
}

int store_end(struct store *store, int result, struct error *err)
{
    return store->engine->end(store, result, err);
}

int store_run_durably(struct store *store, const char *sql, const struct store_value *args,
                      struct error *err)
{
    int r = store_begin(store, err);

    return r < 0 ? r : store_end(store, store_run(store, sql, args, err), err);
}

int store_purge(struct store *store, struct error *err)
{
    return store->engine->purge ? store->engine->purge(store, err) : 0;
}

int store_maintain(struct store *store, struct error *err)
{
    return store->engine->maintain ? store->engine->maintain(store, err) : 0;
}
