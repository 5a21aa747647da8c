#include "workspace/users.h"

#include <errno.h>

#include "base/clock.h"

/* Rows of team $1 that mount $2. replace() is the search that both databases have. */
#define MOUNTS_IT "team_id = $1 AND replace(mounts, $2, '') <> mounts"

/* How a list of mounts names it. A name needs no escaping in JSON. */
static char *mention_of(const struct workspace *workspace)
{
    return xasprintf("{\"name\":\"%s\",", workspace->name);
}

int users_check_none_saved(struct store *store, const struct workspace *workspace,
                           struct error *err)
{
    _auto_free_ char *mention = mention_of(workspace);
    _auto_rows_ struct store_rows rows = {0};

    int r =
        store_query(store, "SELECT sandbox_id FROM saved_states WHERE " MOUNTS_IT " LIMIT 1",
                    STORE_ARGS(STORE_TEXT(workspace->team_id), STORE_TEXT(mention)), &rows, err);
    if (r <= 0)
        return r;
    return fail(err, -ETXTBSY, "workspace '%s' is in use by the pause or a snapshot of sandbox %s",
                workspace->name, store_row(&rows, 0)->bytes.ptr);
}

bool users_just_left(struct store *store, const struct workspace *workspace, int64_t duration_ms)
{
    _auto_free_ char *mention = mention_of(workspace);
    _auto_rows_ struct store_rows rows = {0};
    struct error ignored;

    return store_query(store,
                       "SELECT 1 FROM sandboxes WHERE cause <> 0 AND end_ms > $3 AND " MOUNTS_IT
                       " AND NOT EXISTS (SELECT 1 FROM sandboxes WHERE cause = 0 AND " MOUNTS_IT
                       ") LIMIT 1",
                       STORE_ARGS(STORE_TEXT(workspace->team_id), STORE_TEXT(mention),
                                  STORE_INT(clock_unix_ms() - duration_ms)),
                       &rows, &ignored) > 0;
}
