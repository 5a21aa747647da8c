/* The start and the end of a text of any length, which is all that a model gets of an output. */
#pragma once

#include "base/json.h"

#define EXCERPT_HALF 3000

/* It starts zeroed. */
struct excerpt {
    char head[EXCERPT_HALF], tail[EXCERPT_HALF]; /* the tail is a ring */
    size_t total;
};

void excerpt_add(struct excerpt *excerpt, struct slice bytes);
/* A string that says how much is left out. */
json_t *excerpt_to_json(const struct excerpt *excerpt);
