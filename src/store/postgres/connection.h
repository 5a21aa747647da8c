/* One connection to PostgreSQL, for one thread at a time. Each call is one round trip. */
#pragma once

#include "store/postgres/values.h"

struct prepared;

/* A zeroed one is closed. It closes itself when it breaks, or when a deadline passes. */
struct pg_connection {
    PGconn *link;
    struct prepared *prepared;
    size_t prepared_count;
};

/* Connects unless it is connected, and goes on trying while the server is away. */
int pg_connect(struct pg_connection *connection, const char *url, int64_t patience_ms,
               int64_t deadline, struct error *err);
void pg_close(struct pg_connection *connection);

struct pg_statement {
    const char *before, *after; /* optional: run with it, as one transaction unless in one */
    const char *sql;
    const struct store_value *args;
};

/* Returns the number of rows that it changed or found. */
int pg_run(struct pg_connection *connection, const struct pg_statement *statement, int64_t deadline,
           struct store_rows *ret_rows, struct error *err);
int pg_run_script(struct pg_connection *connection, const char *script, int64_t deadline,
                  struct error *err);
