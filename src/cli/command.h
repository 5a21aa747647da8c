/* What a subcommand of `areia` declares about itself. */
#pragma once

#include "base/options.h"

/* A table ends with an entry of zeroes. */
struct command {
    const char *name;      /* one word or two: "serve", "team create" */
    const char *arguments; /* for help, such as "ID [PATH]" */
    const char *summary;   /* NULL hides the command */
    const char *details;   /* optional paragraphs for --help */
    size_t min_arguments, max_arguments;
    size_t verbatim_after; /* see options_parse() */
    const struct option_spec *options;
    size_t settings_size;
    /* Returns the exit status, or a negative errno. `args` is NULL-terminated. */
    int (*run)(const void *settings, char **args, struct error *err);
};

/* The command line as it was typed, without the program's and the command's names. */
char *const *command_original_arguments(void);
