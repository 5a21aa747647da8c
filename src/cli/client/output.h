/* What the client commands print. */
#pragma once

#include "base/json.h"

/* Where a program's output goes. */
struct output {
    bool json;     /* as events on our standard output, instead of as it is */
    int stdout_fd; /* without `json` */
};

int output_stdout(const struct output *output, struct slice bytes, struct error *err);
int output_stderr(const struct output *output, struct slice bytes, struct error *err);

/* Prints one line of JSON at once, and frees `value`. */
int output_json(json_t *value, struct error *err);

/* A copy of untrusted text that cannot steer a terminal or start a line. To be freed. */
char *output_printable(struct slice text);

/* An array of them ends with an entry of zeroes. */
struct column {
    const char *title, *key;
};

/* Prints an array of objects. A member that is an object shows as "key=value key=value". */
void output_table(const struct column *columns, const json_t *rows);
