/* Wakes the followers of a task in this process. Tasks share bells, so a ring may be another's.
 * Take the count before looking at the history, and then wait for it to change. */
#pragma once

#include <stdint.h>

uint64_t bell_count(const char *task_id);
void bell_wait(const char *task_id, uint64_t count, int64_t deadline);
void bell_ring(const char *task_id);
