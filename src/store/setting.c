#include "store/setting.h"

#include <errno.h>

int setting_write(struct store *store, const char *name, const char *value, struct error *err)
{
    return store_run(store,
                     "INSERT INTO settings (name, value) VALUES ($1, $2)"
                     " ON CONFLICT (name) DO UPDATE SET value = $2 WHERE settings.value <> $2",
                     STORE_ARGS(STORE_TEXT(name), STORE_TEXT(value)), err);
}

int setting_read(struct store *store, const char *name, char *value, size_t size, struct error *err)
{
    _auto_rows_ struct store_rows rows = {0};

    int r = store_query(store, "SELECT value FROM settings WHERE name = $1",
                        STORE_ARGS(STORE_TEXT(name)), &rows, err);
    if (r > 0 && !slice_copy(store_row(&rows, 0)->bytes, value, size))
        return fail(err, -EOVERFLOW, "the stored setting '%s' is too long", name);
    return r;
}
