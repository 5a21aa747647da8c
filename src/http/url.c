#include "http/url.h"

#include <errno.h>
#include <string.h>

#include "base/encoding.h"

bool url_query_next(struct slice *query, struct slice *ret_name, struct slice *ret_value)
{
    struct slice pair;

    while (slice_take_field(query, '&', &pair)) {
        if (slice_take_field(&pair, '=', ret_name)) {
            *ret_value = pair;
            return true;
        }
    }
    return false;
}

static bool decodes_to(struct slice encoded, const char *name)
{
    _auto_buffer_ struct buffer decoded = BUFFER(strlen(name));

    return percent_decode(&decoded, encoded, true) && slice_is(buffer_slice(&decoded), name);
}

int url_query_get(struct slice query, const char *name, struct buffer *value, struct error *err)
{
    buffer_clear(value);
    for (struct slice key, encoded; url_query_next(&query, &key, &encoded);) {
        if (!decodes_to(key, name))
            continue;
        if (percent_decode(value, encoded, true) && strlen(buffer_text(value)) == value->len)
            return 1;
        if (value->overflowed)
            return fail(err, -EINVAL, "parameter '%s' is longer than %zu bytes", name, value->max);
        return fail(err, -EINVAL, "parameter '%s' is badly encoded or holds a NUL", name);
    }
    return 0;
}

bool url_path_match(struct slice path, const char *pattern, struct slice *captures,
                    size_t capture_count)
{
    struct slice rest = slice_of(pattern);
    size_t captured = 0;

    if (slice_ends_with(path, "/") != slice_ends_with(rest, "/"))
        return false;
    for (struct slice wanted, segment; slice_take_field(&rest, '/', &wanted);) {
        if (!slice_take_field(&path, '/', &segment))
            return false;

        bool is_wildcard = slice_is(wanted, "*");
        if (is_wildcard ? segment.len == 0 : !slice_equal(segment, wanted))
            return false;
        if (is_wildcard && captured < capture_count)
            captures[captured++] = segment;
    }
    return path.len == 0;
}

bool url_split_host(struct slice authority, struct slice *ret_host, uint16_t *ret_port)
{
    struct slice host;
    int64_t port = 0;

    if (slice_take_prefix(&authority, "[")) {
        if (!slice_take_until(&authority, ']', &host) ||
            (authority.len > 0 && !slice_take_prefix(&authority, ":")))
            return false;
    } else if (!slice_take_field(&authority, ':', &host)) {
        return false;
    }
    if (host.len == 0 || (authority.len > 0 && !slice_to_int(authority, 1, UINT16_MAX, &port)))
        return false;

    *ret_host = host;
    *ret_port = (uint16_t)port;
    return true;
}
