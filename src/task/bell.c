#include "task/bell.h"

#include "base/thread.h"

#define BELL_COUNT 251

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct bell {
    pthread_cond_t rung;
    uint64_t count;
} bells[BELL_COUNT] = {[0 ... BELL_COUNT - 1] = {PTHREAD_COND_INITIALIZER}};

static struct bell *bell_of(const char *task_id)
{
    size_t index = 0;

    for (; *task_id; task_id++)
        index = (index * 31 + (unsigned char)*task_id) % BELL_COUNT;
    return &bells[index];
}

uint64_t bell_count(const char *task_id)
{
    WITH_LOCK(&lock);
    return bell_of(task_id)->count;
}

void bell_wait(const char *task_id, uint64_t count, int64_t deadline)
{
    struct bell *bell = bell_of(task_id);

    WITH_LOCK(&lock);
    while (bell->count == count && condition_wait(&bell->rung, &lock, deadline))
        continue;
}

void bell_ring(const char *task_id)
{
    struct bell *bell = bell_of(task_id);

    WITH_LOCK(&lock);
    bell->count++;
    pthread_cond_broadcast(&bell->rung);
}
