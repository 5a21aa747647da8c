#include "base/thread.h"

#include <errno.h>
#include <signal.h>
#include <time.h>

#include "base/clock.h"

int thread_start(void *(*run)(void *), void *argument, pthread_t *ret_thread)
{
    pthread_attr_t attributes;
    pthread_t detached;
    sigset_t all;

    sigfillset(&all);
    sigdelset(&all, THREAD_SIGNAL);
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, THREAD_STACK_SIZE);
    if (!ret_thread)
        pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);

    int code = pthread_attr_setsigmask_np(&attributes, &all);
    if (code == 0)
        code = pthread_create(ret_thread ? ret_thread : &detached, &attributes, run, argument);
    pthread_attr_destroy(&attributes);
    return -code;
}

pthread_mutex_t *mutex_acquire(pthread_mutex_t *mutex)
{
    pthread_mutex_lock(mutex);
    return mutex;
}

void mutex_release(pthread_mutex_t **mutex)
{
    pthread_mutex_unlock(*mutex);
}

bool condition_wait(pthread_cond_t *condition, pthread_mutex_t *mutex, int64_t deadline)
{
    if (deadline == NO_DEADLINE)
        return pthread_cond_wait(condition, mutex) == 0;

    struct timespec until = {deadline / 1000, deadline % 1000 * 1000000};
    return pthread_cond_clockwait(condition, mutex, CLOCK_MONOTONIC, &until) == 0;
}
