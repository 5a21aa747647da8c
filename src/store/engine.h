/* What each database provides to store.c. Private to this folder. */
#pragma once

#include "store/store.h"

struct store_engine {
    /* Returns the number of rows changed, if it is a change. */
    int (*query)(struct store *store, const char *sql, const struct store_value *args,
                 struct store_rows *ret_rows, struct error *err);
    int (*run_script)(struct store *store, const char *script, struct error *err);
    int (*begin)(struct store *store, bool synced, struct error *err);
    int (*end)(struct store *store, int result, struct error *err);
    /* These two are optional. */
    int (*purge)(struct store *store, struct error *err);
    int (*maintain)(struct store *store, struct error *err);
    void (*close)(struct store *store);
};

/* The first member of an engine's own state. */
struct store {
    const struct store_engine *engine;
    bool is_shared;
};

int sqlite_open(const char *folder, struct store **ret_store, struct error *err);

/* A cell that owns a copy of `bytes`. */
struct store_value store_cell_of(enum store_type type, struct slice bytes);
