/* The web console shares its origin with the API. This keeps other pages, and what sandboxes send,
 * from acting there. */
#pragma once

#include "http/exchange.h"

/* Whether Host is one that nobody else can point at this server: an IP address, localhost, `domain`
 * or "api." before it. `domain` may have a port. */
bool origin_is_ours(const struct http_head *head, const char *domain);
/* -EPERM under another Host, as after DNS rebinding. */
int origin_check_host(const struct http_head *head, const char *domain, struct error *err);
/* The same, and -EPERM if a browser says that a page of another origin is calling. */
int origin_check_caller(const struct http_head *head, const char *domain, struct error *err);

/* For a response that a sandbox wrote: it is not cached, has no origin if it is shown, and keeps
 * only the fields that describe its body. */
void origin_confine(struct http_exchange *exchange, struct http_head *response);
