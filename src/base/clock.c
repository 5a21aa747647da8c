#include "base/clock.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <sys/param.h>
#include <time.h>

static int64_t read_ms(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

int64_t clock_now_ms(void)
{
    return read_ms(CLOCK_MONOTONIC);
}

int64_t clock_unix_ms(void)
{
    return read_ms(CLOCK_REALTIME);
}

void clock_sleep_ms(int64_t duration_ms)
{
    struct timespec left = {duration_ms / 1000, duration_ms % 1000 * 1000000};

    while (nanosleep(&left, &left) < 0 && errno == EINTR)
        continue;
}

int64_t deadline_in(int64_t duration_ms)
{
    int64_t deadline;
    return __builtin_add_overflow(clock_now_ms(), duration_ms, &deadline) ? NO_DEADLINE : deadline;
}

int deadline_poll_timeout(int64_t deadline)
{
    if (deadline == NO_DEADLINE)
        return -1;

    int64_t left = deadline - clock_now_ms();
    return (int)MAX(0, MIN(left, INT_MAX));
}

char *clock_format(int64_t unix_ms, char text[static TIMESTAMP_SIZE])
{
    int64_t millis = (unix_ms % 1000 + 1000) % 1000;
    time_t seconds = (unix_ms - millis) / 1000;
    struct tm parts = {0};

    gmtime_r(&seconds, &parts);
    size_t used = strftime(text, TIMESTAMP_SIZE, "%Y-%m-%dT%H:%M:%S", &parts);
    (void)snprintf(text + used, TIMESTAMP_SIZE - used, ".%03dZ", (int)millis);
    return text;
}
