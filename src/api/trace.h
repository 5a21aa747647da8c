/* Gives each request an id, and counts and logs it when it is over. */
#pragma once

#include "http/exchange.h"
#include "store/team.h"

struct trace {
    int64_t started_ns;
    /* For the handler to set. Both are constants, so that there are only so many. */
    const char *method, *route;
    char team[TEAM_NAME_SIZE];
};

/* With `announced`, the response carries the id in X-Request-Id. */
void trace_begin(struct trace *trace, struct http_exchange *exchange, bool announced);
void trace_end(const struct trace *trace, const struct http_exchange *exchange, bool logged);

/* Appends the counts, in Prometheus's text format. */
void trace_format_counts(struct buffer *out);
