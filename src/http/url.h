/* The parts of a request's target and Host. */
#pragma once

#include "base/buffer.h"

/* Takes the next "name=value" off a query, both still encoded. False once nothing is left. */
bool url_query_next(struct slice *query, struct slice *ret_name, struct slice *ret_value);

/* Replaces the contents of `value` with the first parameter of that name, decoded ("+" is a
 * space). Returns 1, or 0 if there is none; -EINVAL if it is malformed, too long or holds a NUL. */
int url_query_get(struct slice query, const char *name, struct buffer *value, struct error *err);

/* Matches a path against a pattern in which a segment "*" stands for any one that is not empty.
 * Those segments go to `captures` in order, still encoded. */
bool url_path_match(struct slice path, const char *pattern, struct slice *captures,
                    size_t capture_count);

/* Splits "host", "host:port" or "[v6]:port". The host loses its brackets; no port is 0. */
bool url_split_host(struct slice authority, struct slice *ret_host, uint16_t *ret_port);
