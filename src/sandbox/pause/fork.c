#include "sandbox/pause/fork.h"

#include <errno.h>
#include <sys/param.h>

#include "sandbox/lifecycle.h"
#include "sandbox/network.h"
#include "sandbox/pause/saved.h"
#include "sandbox/pause/state.h"

/* The supervisor paces restores itself; this only keeps it supplied. */
#define FORK_THREADS_MAX 32

struct brood {
    struct sandboxes *all;
    const struct fork_order *order;
    struct parent parent;
    struct fork_result *results;
    _Atomic size_t next;
};

static int make_child(const struct brood *brood, struct sandbox **ret_child, struct error *err)
{
    const struct record *record = brood->parent.record;
    const struct fork_order *order = brood->order;
    _auto_json_ json_t *body = json_object();
    _auto_request_ struct sandbox_request request = {
        .team = order->team,
        .key_id = order->key_id,
        .body = body,
        .parent = &brood->parent,
        .spec = record->spec,
        .timeout_s = order->timeout_s,
        .policy = record->policy,
        .metadata = json_deep_copy(record->metadata),
        .ingress = json_deep_copy(record->ingress),
        .env_vars = json_object(),
    };

    request.policy.timeout_s = order->timeout_s;
    return sandbox_create(brood->all, &request, ret_child, err);
}

static void *make_children(void *context)
{
    struct brood *brood = context;

    for (size_t i; (i = brood->next++) < brood->order->count;) {
        struct fork_result *result = &brood->results[i];

        result->child = NULL;
        result->failure.code = make_child(brood, &result->child, &result->failure);
    }
    return NULL;
}

static void raise_brood(struct brood *brood)
{
    pthread_t threads[FORK_THREADS_MAX];
    size_t started = 0;

    while (started < MIN(brood->order->count - 1, FORK_THREADS_MAX) &&
           thread_start(make_children, brood, &threads[started]) >= 0)
        started++;
    make_children(brood);
    while (started > 0)
        pthread_join(threads[--started], NULL);
}

/* All that the children need of their parent, which may end as soon as this returns. */
static int capture(struct sandboxes *all, struct live *live, const struct team *team,
                   struct record *ret_record, struct network_plan **ret_network,
                   struct saved *saved, struct error *err)
{
    WITH_LOCK(&live->turn);

    if (pause_require_running(all, live, err) < 0 ||
        record_load(all->store, live->sandbox.id, ret_record, err) < 0 ||
        network_plan_inherit(all->network, team, live->sandbox.id, ret_network, err) < 0)
        return err->code;
    return saved_take(all, &live->sandbox, saved, err);
}

int sandbox_fork(struct sandboxes *all, const struct sandbox *sandbox,
                 const struct fork_order *order, struct fork_result *results, struct error *err)
{
    const struct payer payer = payer_of(order->team->id, order->key_id, NULL);
    struct saved saved = {.use = SAVED_FORK, .has_memory = true};
    _auto_network_plan_ struct network_plan *network = NULL;
    _auto_revival_ struct revival revival = {0};
    _auto_record_ struct record record = {0};

    if (ledger_admit(all->ledger, &payer, err) < 0 ||
        capture(all, live_of(sandbox), order->team, &record, &network, &saved, err) < 0)
        return err->code;

    int r = revival_open(all, saved.id, sandbox->team_id, order->workspace_key, &revival, err);
    if (r >= 0)
        raise_brood(&(struct brood){all, order, {&record, &revival, network}, results});
    saved_abandon(all, &saved);
    return r;
}
