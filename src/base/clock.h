/* Time in milliseconds. A deadline is a value of clock_now_ms(), which no one can set. */
#pragma once

#include <stdint.h>

#define NO_DEADLINE INT64_MAX
#define TIMESTAMP_SIZE 32

int64_t clock_now_ms(void);
int64_t clock_unix_ms(void);
void clock_sleep_ms(int64_t duration_ms);

int64_t deadline_in(int64_t duration_ms);
/* What is left of a deadline, as poll() wants it. */
int deadline_poll_timeout(int64_t deadline);

/* RFC 3339 in UTC, with milliseconds. Returns `text`. */
char *clock_format(int64_t unix_ms, char text[static TIMESTAMP_SIZE]);
