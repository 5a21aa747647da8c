/* Which node gets something new. Gateways choose at the same time from figures that are a second
 * old, so each draws lots, weighted by room, and they do not all pick the emptiest. */
#include <errno.h>
#include <math.h>
#include <sodium.h>
#include <string.h>
#include <sys/param.h>

#include "base/random.h"
#include "cluster/state.h"

/* Sandboxes seldom use their limit, so one fits where this much of it is free. */
#define MEMORY_SHARE 4
#define TYPICAL_MB 1024

/* In (0, 1). */
static double draw(const struct placement *wanted, const struct node *node)
{
    uint32_t lot;

    if (wanted->affinity) {
        _auto_free_ char *text = xasprintf("%s %s", node->id, wanted->affinity);
        unsigned char digest[crypto_hash_sha256_BYTES];

        crypto_hash_sha256(digest, (const unsigned char *)text, strlen(text));
        memcpy(&lot, digest, sizeof lot);
    } else {
        random_bytes(&lot, sizeof lot);
    }
    return (lot + 0.5) / (UINT32_MAX + 1.0);
}

/* The highest wins, with a chance in proportion to the node's weight. */
static double score(const struct placement *wanted, const struct node *node)
{
    int64_t fitting = node->free_mb * MEMORY_SHARE / (wanted->memory_mb ?: TYPICAL_MB);
    double weight = (double)MIN(node->room, fitting) / (double)(node->sandboxes + 1);

    return log(draw(wanted, node)) / (wanted->affinity ? 1 : weight + 1e-9);
}

static bool is_excluded(const struct cluster *cluster, const struct placement *wanted,
                        const struct node *node)
{
    bool is_self = cluster_is_self(cluster, node);

    return (is_self ? wanted->elsewhere : !node_is_responsive(node)) ||
           (wanted->unreachable && strstr(wanted->unreachable, node->id)) ||
           !(node->isolations & 1U << wanted->isolation);
}

int cluster_place(struct cluster *cluster, const struct placement *wanted, struct node *ret_node,
                  struct error *err)
{
    _auto_rows_ struct store_rows rows = {0};
    struct node best = {0};
    double best_score = 0;
    int best_rank = 0;

    if (!cluster)
        return wanted->elsewhere ? fail(err, -EBUSY, "there is no other node") : 0;
    if (store_query(cluster->setup.store,
                    "SELECT " NODE_COLUMNS ", CASE WHEN $2 <> ''"
                    " THEN id IN (SELECT node FROM saved_states WHERE id = $2)"
                    " ELSE $1 = '' OR strpos(templates, ',' || $1 || ',') > 0"
                    " OR id IN (SELECT owner FROM template_roots WHERE name = $1) END"
                    " FROM nodes WHERE state = 0",
                    STORE_ARGS(STORE_TEXT(wanted->template_root), STORE_TEXT(wanted->saved_id)),
                    &rows, err) < 0)
        return err->code;

    for (size_t i = 0; i < rows.count; i++) {
        struct node node = node_of_row(store_row(&rows, i));
        bool has_root = store_row(&rows, i)[NODE_COLUMN_COUNT].number;
        bool has_room = node.room > 0 && node.free_mb * MEMORY_SHARE >= wanted->memory_mb;

        if (is_excluded(cluster, wanted, &node) || (wanted->needs_root && !has_root))
            continue;

        /* A node that seems full comes last: it may no longer be, or else it says why. */
        int rank = 1 + 2 * has_room + has_root;
        double node_score = score(wanted, &node);
        if (rank > best_rank || (rank == best_rank && node_score > best_score)) {
            best = node;
            best_rank = rank;
            best_score = node_score;
        }
    }
    if (best_rank == 0)
        return fail(err, -EBUSY, "no node that is up offers this isolation level%s",
                    wanted->needs_root ? " and has this template" : "");
    *ret_node = best;
    return !cluster_is_self(cluster, &best);
}
