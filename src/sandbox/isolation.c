#include "sandbox/isolation.h"

#include <errno.h>
#include <sys/param.h>

#include "contract/isolation.h"
#include "supervisor_client/client.h"

int isolation_prepare(const struct instance *instance, struct store *store, struct error *err)
{
    _auto_rows_ struct store_rows rows = {0};

    int r = store_query(store, "SELECT 1 FROM teams WHERE least_isolation = $1 LIMIT 1",
                        STORE_ARGS(STORE_INT(ISOLATION_MICROVM)), &rows, err);
    return r > 0 ? supervisor_expect_vms(instance, err) : r;
}

int isolation_choose(const struct instance *instance, const struct team *team,
                     const json_t *metadata, uint32_t *ret_level, struct error *err)
{
    const uint32_t least = MAX(instance->least_isolation, team->limits.isolation);
    const char *wanted = isolation_name(least);
    uint32_t level;

    if (json_read_text(metadata, ISOLATION_METADATA_KEY, &wanted, err) < 0 ||
        isolation_parse(wanted, "'" ISOLATION_METADATA_KEY "'", &level, err) < 0)
        return err->code;
    if (level < least)
        return fail(err, -EINVAL, "'" ISOLATION_METADATA_KEY "' is below the %s's floor of %s",
                    level < team->limits.isolation ? "team" : "server", isolation_name(least));
    *ret_level = level;
    return 0;
}
