#include "objects/turn.h"

#include <string.h>

#include "base/thread.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t ended = PTHREAD_COND_INITIALIZER;
static LIST_HEAD(, turn) taken;

static bool is_taken(const char *name)
{
    for (const struct turn *turn = LIST_FIRST(&taken); turn; turn = LIST_NEXT(turn, link))
        if (strcmp(turn->name, name) == 0)
            return true;
    return false;
}

void turn_take(struct turn *turn)
{
    WITH_LOCK(&lock);

    while (is_taken(turn->name))
        pthread_cond_wait(&ended, &lock);
    LIST_INSERT_HEAD(&taken, turn, link);
}

void turn_end(struct turn *turn)
{
    WITH_LOCK(&lock);

    LIST_REMOVE(turn, link);
    pthread_cond_broadcast(&ended);
}
