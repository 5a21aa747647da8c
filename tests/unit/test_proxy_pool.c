#include "api/proxy_pool.h"

#include <sys/socket.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/thread.h"
#include "text_checks.h"

#define CONNECTIONS 8

/* A pool lasts as long as its process. */
static struct proxy_pool *pool;

/* Leaves an idle connection in the pool, and returns its other end. */
static int park(const char *id, uint16_t port)
{
    _auto_upstream_ struct upstream *upstream =
        proxy_pool_take(pool, "team", id, port, LANE_USER_PORT);
    int pair[2];

    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair), 0);
    upstream->stream = stream_of(pair[0]);
    upstream->reusable = true;
    return pair[1];
}

static bool finds_idle(const char *id, uint16_t port)
{
    _auto_upstream_ struct upstream *upstream =
        proxy_pool_take(pool, "team", id, port, LANE_USER_PORT);

    return upstream->stream.fd >= 0;
}

static void an_idle_connection_serves_only_its_own_port(void **state)
{
    _auto_close_ int peer = park("aa", 80);

    (void)state;
    assert_false(finds_idle("bB", 80)); /* it shares the bucket */
    assert_false(finds_idle("aa", 81));
    assert_true(finds_idle("aa", 80));
}

static void one_that_spoke_unasked_or_waited_long_is_closed(void **state)
{
    _auto_close_ int talker = park("a", 80);
    _auto_close_ int forgotten = park("b", 80);
    char byte;

    (void)state;
    assert_int_equal(send(talker, "x", 1, 0), 1);
    assert_false(finds_idle("a", 80));

    clock_sleep_ms(UPSTREAM_IDLE_MS + 10);
    proxy_pool_sweep(pool);
    assert_int_equal(recv(forgotten, &byte, 1, MSG_DONTWAIT), 0);
}

static void *churn(void *id)
{
    for (int i = 0; i < 500; i++) {
        struct upstream *upstream = proxy_pool_take(pool, "team", id, 80, LANE_USER_PORT);
        if (upstream)
            upstream->reusable = i % 2;
        proxy_pool_give_back(&upstream);
        proxy_pool_sweep(pool);
    }
    return NULL;
}

struct crowd {
    struct upstream *held[CONNECTIONS];
    size_t count;
};

/* Takes all it can from the sandboxes that the letters name, and returns how many that was. */
static size_t fill(struct crowd *crowd, const char *team, const char *letters, enum proxy_lane lane)
{
    size_t before = crowd->count;

    for (; *letters; letters++)
        while (crowd->count < CONNECTIONS && (crowd->held[crowd->count] = proxy_pool_take(
                                                  pool, team, (char[]){*letters, 0}, 80, lane)))
            crowd->count++;
    return crowd->count - before;
}

static void no_sandbox_or_team_fills_the_server(void **state)
{
    struct crowd crowd = {0};
    pthread_t threads[4];

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
        assert_int_equal(thread_start(churn, i % 2 ? "a" : "b", &threads[i]), 0);
    for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
        pthread_join(threads[i], NULL);

    assert_int_equal(fill(&crowd, "team", "a", LANE_USER_PORT), 2);
    assert_int_equal(fill(&crowd, "team", "bcd", LANE_TOKENLESS), 3);
    assert_int_equal(fill(&crowd, "team", "abcd", LANE_OWNER), 1);
    assert_int_equal(fill(&crowd, "other", "efgh", LANE_OWNER), 1);
    while (crowd.count > 0)
        proxy_pool_give_back(&crowd.held[--crowd.count]);

    assert_int_equal(fill(&crowd, "team", "abcd", LANE_USER_PORT), 5);
    assert_int_equal(fill(&crowd, "other", "efgh", LANE_USER_PORT), 1);
    while (crowd.count > 0)
        proxy_pool_give_back(&crowd.held[--crowd.count]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_idle_connection_serves_only_its_own_port),
        cmocka_unit_test(one_that_spoke_unasked_or_waited_long_is_closed),
        cmocka_unit_test(no_sandbox_or_team_fills_the_server),
    };

    pool = proxy_pool_new(CONNECTIONS);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
