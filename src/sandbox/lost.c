#include "sandbox/lost.h"

#include "base/clock.h"
#include "cluster/cluster.h"
#include "contract/protocol.h"
#include "ledger/lease.h"
#include "sandbox/pause/policy.h"

int sandboxes_report_lost(struct store *store, const char *node_id, struct error *err)
{
    const struct ledger ledger = {store, node_id};
    _auto_rows_ struct store_rows ids = {0};
    struct node node;

    if (node_find(store, node_id, &node, err) < 0)
        return err->code;

    int64_t last_seen = clock_unix_ms() - node.silent_ms;
    int r = store_query(store,
                        "UPDATE sandboxes SET cause = $2, setup = NULL,"
                        " end_ms = CASE WHEN started_ms > $3 THEN started_ms ELSE $3 END"
                        " WHERE node = $1 AND cause = 0 AND depth < $4 RETURNING id",
                        STORE_ARGS(STORE_TEXT(node_id), STORE_INT(END_NODE_LOST),
                                   STORE_INT(last_seen), STORE_INT(DEPTH_DISK)),
                        &ids, err);
    for (size_t i = 0; r >= 0 && i < ids.count; i++) {
        r = store_run(store, "UPDATE sandbox_networks SET request = NULL WHERE sandbox_id = $1",
                      STORE_ARGS(*store_row(&ids, i)), err);
        if (r >= 0)
            r = lease_end(&ledger, store_row(&ids, i)->bytes.ptr, last_seen, err);
    }
    return r;
}
