/* The wall clock can be set at any moment, also wrongly. */
#pragma once

#include <stdint.h>

/* A smaller change is not worth following. */
#define CLOCK_JUMP_MIN_MS 1000

/* The wall clock less the monotonic one. Only a jump changes it. */
int64_t clock_offset_ms(void);
/* The time by which to tell what is old enough to delete. It follows a jump forward only once that
 * has lasted for a day, which leaves time to set a wrong clock right. */
int64_t clock_cautious_unix_ms(void);
