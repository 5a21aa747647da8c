#pragma once

#include "http/exchange.h"

/* Appends the request's body, or only its first line, to `text`, and leaves all of it unread for
 * a handler or a relay. -EFBIG if that passes the buffer's ceiling. */
int http_peek_body(struct http_exchange *exchange, bool first_line, struct buffer *text,
                   struct error *err);
