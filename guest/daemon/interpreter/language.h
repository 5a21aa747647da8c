/* The languages that have a kernel, and how each kernel is started. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

struct language {
    const char *name;
    const char *alias;
    const char *const *argv;
    bool forks_warm;        /* the warm kernel speaks it */
    bool listed_from_start; /* its default context exists before anything has run in it */
    bool interrupt_by_line; /* SIGINT alone cannot stop its cells */
};

/* Ends with an entry of zeroes. */
extern const struct language languages[];

/* Takes a name or an alias in any case. NULL means Python. */
int language_find(const char *name, const struct language **ret_language, struct error *err);
