#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include "base/clock.h"
#include "base/thread.h"
#include "task/bell.h"

/* Last, as it has a macro named fail. */
#include <cmocka.h>

#define ROUNDS 2000
#define FOLLOWERS 4

static _Atomic int published;

/* A ring that is lost leaves it waiting for ever. */
static void *follow(void *seen)
{
    for (;;) {
        uint64_t count = bell_count("task");

        if ((*(int *)seen = published) == ROUNDS)
            return NULL;
        bell_wait("task", count, NO_DEADLINE);
    }
}

static void no_ring_is_lost(void **state)
{
    pthread_t threads[FOLLOWERS];
    int seen[FOLLOWERS];

    (void)state;
    for (size_t i = 0; i < FOLLOWERS; i++)
        assert_int_equal(thread_start(follow, &seen[i], &threads[i]), 0);
    while (published < ROUNDS) {
        published++;
        bell_ring("task");
    }
    for (size_t i = 0; i < FOLLOWERS; i++) {
        pthread_join(threads[i], NULL);
        assert_int_equal(seen[i], ROUNDS);
    }
}

static void a_wait_ends_at_its_deadline(void **state)
{
    int64_t deadline = deadline_in(5);

    (void)state;
    bell_wait("quiet", bell_count("quiet"), deadline);
    assert_true(clock_now_ms() >= deadline);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_ring_is_lost),
        cmocka_unit_test(a_wait_ends_at_its_deadline),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
