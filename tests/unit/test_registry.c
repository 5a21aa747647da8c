#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "base/thread.h"
#include "sandbox/registry.h"

#include <cmocka.h>

#define THREADS 6
#define TEAM_LIMIT 3

static struct sandboxes all = {
    .lock = PTHREAD_MUTEX_INITIALIZER,
    .settled = PTHREAD_COND_INITIALIZER,
};
static _Atomic int admitted, faults;

static bool has_token(const struct sandbox *sandbox, void *token)
{
    return strcmp(sandbox->access_token, token) == 0;
}

static void live_once(struct live *live)
{
    char id[SANDBOX_ID_SIZE];

    faults += ++admitted > TEAM_LIMIT;
    random_text(id, sizeof id, RANDOM_ALPHANUMERIC);
    registry_name(&all, live, id);
    faults += sandbox_find(&all, slice_of(id)) != NULL;

    registry_publish(&all, live);
    _auto_sandbox_ struct sandbox *by_id = sandbox_find(&all, slice_of(id));
    _auto_sandbox_ struct sandbox *by_token =
        sandbox_search(&all, has_token, live->sandbox.access_token);
    _auto_live_ struct live *by_ticket = registry_redeem(&all, registry_ticket(live));
    faults += by_id != &live->sandbox || by_token != by_id || by_ticket != live;

    admitted--;
    registry_remove(&all, live);
    faults += registry_redeem(&all, registry_ticket(live)) != NULL;
}

static void *churn(void *unused)
{
    for (int i = 0; i < 2000; i++) {
        struct record record = {.team_id = "team", .idempotency.key = {i % 2 ? 'k' : '\0'}};
        _auto_live_ struct live *live = live_new(&record);
        _auto_sandbox_ struct sandbox *earlier = NULL;
        struct error err;

        int r = registry_reserve(&all, live, TEAM_LIMIT, &earlier, &err);
        if (r == 0)
            live_once(live);
        else
            faults += r == 1 ? !*earlier->access_token : r != -EDQUOT;
    }
    return unused;
}

static void limits_and_lookups_hold_under_churn(void **state)
{
    pthread_t threads[THREADS];

    (void)state;
    for (size_t i = 0; i < THREADS; i++)
        assert_int_equal(thread_start(churn, NULL, &threads[i]), 0);
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    assert_int_equal(faults, 0);
    assert_int_equal(all.count, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(limits_and_lookups_hold_under_churn)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
