/* Finds the known word that a mistyped one was probably meant to be. */
#pragma once

#include <stddef.h>

struct suggestion {
    const char *typed;
    const char *best; /* NULL while nothing is close */
    size_t distance;
};

void suggestion_consider(struct suggestion *suggestion, const char *candidate);
