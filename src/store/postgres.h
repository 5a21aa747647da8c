/* The store on PostgreSQL, where it differs from store.h:
 * - Every commit waits for the disk, because the database can crash while its clients go on.
 * - Transactions nest.
 * - Text that is not UTF-8, and NUL, become U+FFFD.
 * - store_purge() leaves its work to store_maintain(), which does a part: see postgres/scrub.h. No
 *   client can erase the server's log and backups.
 * - A call waits for a database that is away, and then gives -EAGAIN. If the connection broke
 *   during a change or a commit, that may have been made. */
#pragma once

#include "store/store.h"

struct postgres_settings {
    size_t connections;
    int64_t patience_ms; /* for a connection, and again for a statement */
    bool ignores_turns;  /* changes outside a transaction do not wait for others' transactions */
};

extern const struct postgres_settings postgres_defaults;

/* Applies no migrations. */
int postgres_open(const char *url, const struct postgres_settings *settings,
                  struct store **ret_store, struct error *err);
