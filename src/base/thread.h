/* Threads with small stacks and their signals blocked, and locks that a scope holds. */
#pragma once

#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/memory.h"

#define THREAD_STACK_SIZE (512 * KIB)
/* The one signal that reaches them. It is ignored unless the program handles it. */
#define THREAD_SIGNAL SIGURG

/* With a NULL `ret_thread` the thread is detached. Fails with a negative errno. A child that is
 * forked from such a thread inherits the blocked signals. */
int thread_start(void *(*run)(void *), void *argument, pthread_t *ret_thread);

/* Holds `mutex` until the end of the enclosing block. */
#define WITH_LOCK(mutex) \
    __attribute__((unused)) _cleanup_(mutex_release) pthread_mutex_t *held = mutex_acquire(mutex)

pthread_mutex_t *mutex_acquire(pthread_mutex_t *mutex);
void mutex_release(pthread_mutex_t **mutex);

/* False once the deadline has passed. `condition` needs no attributes. */
bool condition_wait(pthread_cond_t *condition, pthread_mutex_t *mutex, int64_t deadline);
