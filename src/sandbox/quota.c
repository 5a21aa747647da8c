#include "sandbox/quota.h"

#include <errno.h>
#include <inttypes.h>

int fail_quota(struct error *err, int64_t limit)
{
    /* Harbor waits for room only if it finds "maximum number of concurrent". */
    return fail(err, -EDQUOT,
                "the team has reached its limit of %" PRId64 " running sandboxes; kill one, or have"
                " its maximum number of concurrent ones raised with `areia team set --sandboxes`",
                limit);
}

int quota_check(struct store *store, const struct team *team, struct error *err)
{
    _auto_rows_ struct store_rows rows = {0};

    if (!store_is_shared(store))
        return 0;
    int r = store_query(store,
                        "SELECT 1 FROM sandboxes WHERE team_id = $1 AND cause = 0 AND depth = 0"
                        " HAVING count(*) >= $2",
                        STORE_ARGS(STORE_TEXT(team->id), STORE_INT(team->limits.sandboxes)), &rows,
                        err);
    return r > 0 ? fail_quota(err, team->limits.sandboxes) : r;
}

int quota_begin(struct store *store, const struct team *team, struct error *err)
{
    if (!store_is_shared(store))
        return 0;
    if (store_begin(store, err) < 0)
        return err->code;

    int r = quota_check(store, team, err);
    return r < 0 ? store_end(store, r, err) : 0;
}

int quota_end(struct store *store, int result, struct error *err)
{
    return store_is_shared(store) ? store_end(store, result, err) : result;
}
