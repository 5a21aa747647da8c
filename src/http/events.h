/* Writes server-sent events. A negative errno means that the client is lost. */
#pragma once

#include "http/exchange.h"

int http_events_start(struct http_exchange *exchange);
/* `name` may be NULL and `id` negative, for none. `data` is one line, as compact JSON is. */
int http_event(struct http_exchange *exchange, const char *name, int64_t id, struct slice data);
/* A comment, which keeps proxies from closing a quiet stream. */
int http_events_ping(struct http_exchange *exchange);
