#include "http/events.h"

#include <inttypes.h>

#define FIELDS_MAX 256

int http_events_start(struct http_exchange *exchange)
{
    http_add_header(exchange, "Cache-Control", "no-store");
    http_add_header(exchange, "X-Accel-Buffering", "no"); /* for nginx */
    return http_start(exchange, 200, "text/event-stream", HTTP_CHUNKED);
}

int http_event(struct http_exchange *exchange, const char *name, int64_t id, struct slice data)
{
    _auto_buffer_ struct buffer fields = BUFFER(FIELDS_MAX);

    if (name)
        buffer_printf(&fields, "event: %s\n", name);
    if (id >= 0)
        buffer_printf(&fields, "id: %" PRId64 "\n", id);
    buffer_append(&fields, SLICE("data: "));

    const struct slice parts[] = {buffer_slice(&fields), data, SLICE("\n\n")};
    return http_write_parts(exchange, parts, ARRAY_SIZE(parts));
}

int http_events_ping(struct http_exchange *exchange)
{
    return http_write(exchange, SLICE(":\n\n"));
}
