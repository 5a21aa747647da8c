/* Something scarce that owners compete for. Each may take seven eighths of what the others leave,
 * so one alone can use most of it, and a newcomer still finds room. */
#pragma once

#include <sys/queue.h>

#include "base/thread.h"

struct commons {
    size_t capacity;
    pthread_mutex_t lock;
    size_t used;
    LIST_HEAD(, commoner) owners;
};

/* What one piece of work holds. It starts with only `commons` set. */
struct portion {
    struct commons *commons;
    struct commoner *owner;
    size_t amount;
};

#define COMMONS(size) {.capacity = (size), .lock = PTHREAD_MUTEX_INITIALIZER}
#define _auto_portion_ _cleanup_(portion_release)

/* The most that one owner may hold while the others hold `others`. */
size_t portion_limit(size_t capacity, size_t others);
/* Adds to the portion, always for the same owner. False, and no change, past the owner's limit. */
bool portion_take(struct portion *portion, const char *owner, size_t amount);
void portion_release(struct portion *portion);
