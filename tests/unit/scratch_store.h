/* A new store for a test: in `folder`, or with AREIA_TEST_DATABASE in a new schema there. */
#pragma once

#include <stdlib.h>
#include <string.h>

#include "base/random.h"
#include "store/migrations.h"
#include "store/postgres.h"

static inline int scratch_store_open(const char *folder, struct store **ret_store,
                                     struct error *err)
{
    const char *url = getenv("AREIA_TEST_DATABASE");
    _auto_store_ struct store *maker = NULL;
    char name[17];

    if (!url)
        return store_open(folder, ret_store, err);

    random_text(name, sizeof name, RANDOM_HEX);
    _auto_free_ char *create = xasprintf("CREATE SCHEMA s%s", name);
    _auto_free_ char *own =
        xasprintf("%s%coptions=-csearch_path%%3Ds%s", url, strchr(url, '?') ? '&' : '?', name);
    if (postgres_open(url, &postgres_defaults, &maker, err) < 0 ||
        store_run_script(maker, create, err) < 0 || store_link(folder, own, err) < 0)
        return err->code;
    return store_open(folder, ret_store, err);
}
