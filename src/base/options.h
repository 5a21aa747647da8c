/* Command-line options as tables, from which parsing, help and completions all follow. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

/* Each kind with the type of the field that it fills. */
enum option_kind {
    OPTION_END,
    OPTION_FLAG,   /* bool */
    OPTION_TEXT,   /* const char *, NULL if absent */
    OPTION_PATH,   /* as OPTION_TEXT; completes as a file name */
    OPTION_NUMBER, /* int64_t, from min to max */
    OPTION_LIST,   /* struct option_list; may be repeated */
    OPTION_GROUP,  /* a struct that the table `group` describes */
};

#define OPTION_LIST_MAX 256

struct option_list {
    size_t count;
    const char *items[OPTION_LIST_MAX];
};

/* A table ends with an entry of zeroes. */
struct option_spec {
    enum option_kind kind;
    size_t offset;
    const char *name;        /* without the dashes */
    char letter;             /* optional short form */
    const char *placeholder; /* for help, such as "DIR" */
    const char *fallback;    /* the default, as a user would type it */
    const char *help;
    int64_t min, max;
    const struct option_spec *group;
};

/* Fills the zeroed `settings` from the NULL-terminated `args`, and leaves only the positional
 * arguments there. Options may stand anywhere before a "--", and, unless `verbatim_after` is 0,
 * before that many positional arguments have passed. Returns OPTIONS_HELP at -h or --help. */
int options_parse(const struct option_spec *table, void *settings, char **args,
                  size_t verbatim_after, struct error *err);

#define OPTIONS_HELP 1

#define OPTIONS_MAX 96

/* A table without its groups: their entries stand in place, with offsets from the outer struct. */
struct flat_options {
    size_t count;
    struct option_spec items[OPTIONS_MAX];
};

/* Appends to `flat`. A NULL table is empty. */
void options_flatten(const struct option_spec *table, struct flat_options *flat);
