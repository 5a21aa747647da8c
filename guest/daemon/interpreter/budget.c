#include "daemon/interpreter/budget.h"

#include "base/thread.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static size_t total_charged;

bool claim_resize(struct claim *claim, size_t size)
{
    size_t charge = size > BUDGET_EXEMPT ? size : 0;

    WITH_LOCK(&lock);
    size_t others = total_charged - claim->charged;
    if (charge > BUDGET_SIZE - others)
        return false;
    total_charged = others + charge;
    claim->charged = charge;
    return true;
}

void claim_release(struct claim *claim)
{
    claim_resize(claim, 0);
}
