/* A lock for each name, so that one thread moves a thing while those that want the same wait. */
#pragma once

#include <sys/queue.h>

#include "base/memory.h"

struct turn {
    LIST_ENTRY(turn) link;
    const char *name;
};

/* Holds the turn until the end of the enclosing block. */
#define WITH_TURN(what)                                               \
    _cleanup_(turn_end) struct turn turn_of_block = {.name = (what)}; \
    turn_take(&turn_of_block)

void turn_take(struct turn *turn);
void turn_end(struct turn *turn);
