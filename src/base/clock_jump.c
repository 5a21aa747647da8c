#include "base/clock_jump.h"

#include "base/clock.h"
#include "base/thread.h"

#define DOUBT_MS ((int64_t)24 * 60 * 60 * 1000)

int64_t clock_offset_ms(void)
{
    /* A wait for the CPU between two readings must not pass for a jump. */
    for (;;) {
        int64_t before = clock_now_ms(), wall = clock_unix_ms();

        if (clock_now_ms() - before <= 1)
            return wall - before;
    }
}

int64_t clock_cautious_unix_ms(void)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static int64_t believed = INT64_MAX, agreed_at;
    WITH_LOCK(&lock);
    int64_t now = clock_now_ms(), offset = clock_offset_ms();

    if (offset - CLOCK_JUMP_MIN_MS < believed || now - agreed_at > DOUBT_MS) {
        believed = offset;
        agreed_at = now;
    }
    return now + believed;
}
