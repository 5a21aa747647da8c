/* A set of environment variables, in the form that execve() takes. Start from zeroes. */
#pragma once

#include <jansson.h>

#include "base/memory.h"

#define _auto_environment_ _cleanup_(environment_free)

struct environment {
    char **entries; /* "NAME=value", NULL-terminated once anything is set */
    size_t count;
};

/* Later wins. */
void environment_set(struct environment *environment, const char *name, const char *value);
void environment_merge(struct environment *environment, const struct environment *from);
/* Takes an object of strings; NULL and null add nothing. -EINVAL names the bad variable. */
int environment_merge_json(struct environment *environment, json_t *object, struct error *err);

/* NULL if it is not set. */
const char *environment_get(const struct environment *environment, const char *name);
/* A new object. */
json_t *environment_to_json(const struct environment *environment);
void environment_free(struct environment *environment);
