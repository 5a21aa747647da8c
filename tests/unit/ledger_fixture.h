/* A store with one team, for the tests of the ledger. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"
#include "ledger/account.h"

#include <cmocka.h>

#include "scratch_store.h"

#define KEY_COUNT 4

struct fixture {
    char folder[32];
    struct ledger ledger;
    struct team team;
    char key_ids[KEY_COUNT][API_KEY_ID_SIZE];
};

static inline int set_up(void **state)
{
    struct fixture *f = *state = xcalloc(1, sizeof *f);
    struct error err;

    *f = (struct fixture){.folder = "/tmp/areia-ledger-XXXXXX", .ledger.owner = "one"};
    if (!mkdtemp(f->folder) || scratch_store_open(f->folder, &f->ledger.store, &err) < 0 ||
        team_create(f->ledger.store, "t", &team_default_limits, &err) < 0 ||
        team_find(f->ledger.store, "t", &f->team, &err) < 0)
        return -1;

    for (size_t i = 0; i < KEY_COUNT; i++) {
        char key[API_KEY_SIZE];

        api_key_generate(key);
        api_key_id(slice_of(key), f->key_ids[i]);
        if (api_key_add(f->ledger.store, &f->team, key, "", &err) < 0)
            return -1;
    }
    return 0;
}

static inline int tear_down(void **state)
{
    _auto_free_ struct fixture *f = *state;

    store_close(&f->ledger.store);
    _auto_closedir_ DIR *folder = opendir(f->folder);
    for (const char *name; (name = directory_next(folder));)
        unlinkat(dirfd(folder), name, 0);
    return rmdir(f->folder);
}

/* The first column of the first row. */
static inline int64_t ask(const struct fixture *f, const char *sql)
{
    _auto_rows_ struct store_rows rows = {0};
    struct error err;

    assert_true(store_query(f->ledger.store, sql, NULL, &rows, &err) > 0);
    return rows.cells ? rows.cells->number : -1;
}

static inline void set_cap(const struct fixture *f, struct cap cap)
{
    struct error err;

    assert_int_equal(account_set_cap(f->ledger.store, f->team.id, &cap, &err), 0);
}
