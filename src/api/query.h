/* The values of query parameters that are more than a number or a word. */
#pragma once

#include "base/json.h"

/* Each behaves as the readers of base/json.h. */

/* RFC 3339. Digits past the millisecond are dropped. */
int query_read_time(const json_t *query, const char *key, int64_t *unix_ms, struct error *err);
/* One of two words; true for the second. */
int query_read_choice(const json_t *query, const char *key, const char *first, const char *second,
                      bool *is_second, struct error *err);
/* Adds to the object `pairs` from "a=1&b=2", which SDKs encode twice more than a URL needs. */
int query_read_pairs(const json_t *query, const char *key, json_t *pairs, struct error *err);
