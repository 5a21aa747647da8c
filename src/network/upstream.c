#include "network/upstream.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/encoding.h"
#include "http/message.h"

#define CREDENTIALS_MAX (4 * KIB)

static char *basic_authorization(struct slice encoded)
{
    _auto_wipe_buffer_ struct buffer plain = BUFFER(CREDENTIALS_MAX);
    _auto_wipe_buffer_ struct buffer token = BUFFER(BASE64_LENGTH(CREDENTIALS_MAX));

    if (!percent_decode(&plain, encoded, false) || !base64_encode(&token, buffer_slice(&plain)))
        return NULL;
    return xasprintf("Basic %s", buffer_text(&token));
}

int upstream_parse(const char *url, const char *bypassed, struct upstream *ret_upstream,
                   struct error *err)
{
    struct upstream upstream = {.is_set = slice_of(url).len > 0, .bypassed = bypassed};
    struct slice rest = slice_of(url), credentials = {0};

    slice_take_prefix(&rest, "http://");
    if (slice_ends_with(rest, "/"))
        rest.len--;
    slice_take_until(&rest, '@', &credentials);

    /* The message does not quote it: it may hold a password. */
    if (upstream.is_set &&
        (!destination_parse(rest, &upstream.server) ||
         (credentials.len > 0 && (memchr(credentials.ptr, '/', credentials.len) ||
                                  !(upstream.authorization = basic_authorization(credentials))))))
        return fail(err, -EINVAL,
                    "the upstream proxy (--upstream-proxy or HTTPS_PROXY) must be "
                    "http://[USER:PASSWORD@]HOST[:PORT]");
    if (upstream.server.port == 0)
        upstream.server.port = 80;
    *ret_upstream = upstream;
    return 0;
}

void upstream_free(struct upstream *upstream)
{
    free(take_ptr(&upstream->authorization));
}

/* An entry is "*", a range, or a domain with all that is below it. */
static bool bypasses(struct slice entry, const struct destination *destination)
{
    char below[2 + HOSTNAME_SIZE] = "*.";
    char *domain = below + 2;
    struct range range;

    if (slice_is(entry, "*"))
        return true;
    if (range_parse(entry, &range))
        return destination->has_address && range_contains(range, destination->address);
    if (!slice_take_prefix(&entry, "*."))
        slice_take_prefix(&entry, ".");
    return hostname_parse(entry, domain) && (hostname_matches(domain, destination->name) ||
                                             hostname_matches(below, destination->name));
}

bool upstream_serves(const struct upstream *upstream, const struct destination *destination)
{
    struct slice list = slice_of(upstream->bypassed), entry;

    while (upstream->is_set && slice_take_field(&list, ',', &entry))
        if (bypasses(slice_trim(entry), destination))
            return false;
    return upstream->is_set;
}

int upstream_tunnel(const struct upstream *upstream, struct stream *stream,
                    const struct destination *destination, int64_t deadline, struct error *err)
{
    _auto_wipe_buffer_ struct buffer request = BUFFER(HTTP_HEAD_MAX);
    _auto_message_ struct http_message response = {0};
    char target[DESTINATION_TEXT_SIZE];

    destination_format(destination, target);
    buffer_printf(&request, "CONNECT %s HTTP/1.1\r\nHost: %s\r\n", target, target);
    if (upstream->authorization)
        buffer_printf(&request, "Proxy-Authorization: %s\r\n", upstream->authorization);
    buffer_append(&request, SLICE("\r\n"));

    struct slice text = buffer_slice(&request);
    int r = stream_write_by(stream, &text, 1, deadline);
    if (r < 0)
        return fail_code(err, r, "write to the upstream proxy");
    /* As after HEAD, no body follows. */
    if (http_message_read_response(&response, stream, SLICE("HEAD"), deadline, err) < 0)
        return fail_context(err, "the upstream proxy");
    if (response.head.status / 100 != 2)
        return fail(err, -ECONNREFUSED, "the upstream proxy answered %d", response.head.status);
    return 0;
}
