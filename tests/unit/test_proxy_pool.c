#include "api/proxy_pool.h"

#include <sys/socket.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/thread.h"
#include "text_checks.h"

/* A pool lasts as long as its process. */
static struct proxy_pool *pool;

/* Leaves an idle connection in the pool, and returns its other end. */
static int park(const char *id, uint16_t port)
{
    _auto_upstream_ struct upstream *upstream = proxy_pool_take(pool, id, port, LANE_USER_PORT);
    int pair[2];

    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair), 0);
    upstream->stream = stream_of(pair[0]);
    upstream->reusable = true;
    return pair[1];
}

static bool finds_idle(const char *id, uint16_t port)
{
    _auto_upstream_ struct upstream *upstream = proxy_pool_take(pool, id, port, LANE_USER_PORT);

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
        struct upstream *upstream = proxy_pool_take(pool, id, 80, LANE_USER_PORT);
        if (upstream)
            upstream->reusable = i % 2;
        proxy_pool_give_back(&upstream);
        proxy_pool_sweep(pool);
    }
    return NULL;
}

static void visitors_fill_neither_a_sandbox_nor_the_server(void **state)
{
    static const char *const ids[] = {"a", "b", "c"};
    struct upstream *held[ARRAY_SIZE(ids)];
    pthread_t threads[4];

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
        assert_int_equal(thread_start(churn, i % 2 ? "a" : "b", &threads[i]), 0);
    for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
        pthread_join(threads[i], NULL);

    for (size_t i = 0; i < ARRAY_SIZE(ids); i++) {
        assert_non_null(held[i] = proxy_pool_take(pool, ids[i], 80, LANE_USER_PORT));
        assert_null(proxy_pool_take(pool, ids[i], 81, LANE_USER_PORT));
    }
    assert_null(proxy_pool_take(pool, "d", 49983, LANE_TOKENLESS));
    _auto_upstream_ struct upstream *owner = proxy_pool_take(pool, "a", 49983, LANE_OWNER);
    assert_non_null(owner);

    for (size_t i = 0; i < ARRAY_SIZE(ids); i++)
        proxy_pool_give_back(&held[i]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_idle_connection_serves_only_its_own_port),
        cmocka_unit_test(one_that_spoke_unasked_or_waited_long_is_closed),
        cmocka_unit_test(visitors_fill_neither_a_sandbox_nor_the_server),
    };

    pool = proxy_pool_new(4);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
