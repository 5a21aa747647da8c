#include "store/snapshot.h"

#include <errno.h>
#include <sqlite3.h>

#include "base/memory.h"

#define BUSY_TIMEOUT_MS 10000

static void close_database(sqlite3 **db)
{
    sqlite3_close(*db);
}

static int open_database(const char *folder, int flags, sqlite3 **db)
{
    _auto_free_ char *path = xasprintf("%s/" STORE_FILE, folder);

    return sqlite3_open_v2(path, db, SQLITE_OPEN_READWRITE | flags, NULL)
               ?: sqlite3_busy_timeout(*db, BUSY_TIMEOUT_MS);
}

static int copy_database(sqlite3 *from, sqlite3 *to)
{
    sqlite3_backup *backup = sqlite3_backup_init(to, "main", from, "main");
    if (!backup)
        return sqlite3_errcode(to);

    /* In one step, since a write between two would make it start again. */
    int step = sqlite3_backup_step(backup, -1), finish = sqlite3_backup_finish(backup);
    return step == SQLITE_DONE ? finish : step;
}

int store_snapshot(const char *folder, const char *target, struct error *err)
{
    _cleanup_(close_database) sqlite3 *from = NULL, *to = NULL;

    int status = open_database(folder, 0, &from);
    if (status == SQLITE_OK)
        status = open_database(target, SQLITE_OPEN_CREATE, &to) ?: copy_database(from, to);
    return status == SQLITE_OK ? 0 : fail(err, -EIO, "copy the store: %s", sqlite3_errstr(status));
}
