#include "base/commons.h"

#include <stdlib.h>
#include <string.h>

/* It exists while its owner has a portion. */
struct commoner {
    LIST_ENTRY(commoner) link;
    char *name;
    size_t used, portions;
};

size_t portion_limit(size_t capacity, size_t others)
{
    size_t left = others < capacity ? capacity - others : 0;

    return left - left / 8;
}

static struct commoner *find(const struct commons *commons, const char *name)
{
    struct commoner *owner = LIST_FIRST(&commons->owners);

    while (owner && strcmp(owner->name, name) != 0)
        owner = LIST_NEXT(owner, link);
    return owner;
}

bool portion_take(struct portion *portion, const char *owner, size_t amount)
{
    struct commons *commons = portion->commons;
    WITH_LOCK(&commons->lock);
    struct commoner *found = portion->owner ?: find(commons, owner);
    size_t own = found ? found->used : 0;
    size_t limit = portion_limit(commons->capacity, commons->used - own);

    if (own > limit || amount > limit - own)
        return false;
    if (!found) {
        found = xcalloc(1, sizeof *found);
        found->name = xstrdup(owner);
        LIST_INSERT_HEAD(&commons->owners, found, link);
    }
    found->portions += !portion->owner;
    portion->owner = found;
    portion->amount += amount;
    found->used += amount;
    commons->used += amount;
    return true;
}

void portion_release(struct portion *portion)
{
    struct commoner *owner = take_ptr(&portion->owner);

    if (!owner)
        return;
    WITH_LOCK(&portion->commons->lock);
    portion->commons->used -= portion->amount;
    owner->used -= portion->amount;
    portion->amount = 0;
    if (--owner->portions == 0) {
        LIST_REMOVE(owner, link);
        free(owner->name);
        free(owner);
    }
}
