/* A stream of JSON objects, one a line, that arrives in pieces. */
#pragma once

#include "base/json.h"

struct event_lines {
    int (*on_event)(void *context, json_t *event, struct error *err);
    void *context;
    struct buffer pending; /* its ceiling is that of a line */
    bool is_flat;          /* members that are arrays or objects arrive empty */
};

int event_lines_receive(struct event_lines *lines, struct slice piece, struct error *err);
