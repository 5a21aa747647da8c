#include "api/query.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>
#include <time.h>

#include "base/encoding.h"

static bool parse_time(const char *text, int64_t *ret_unix_ms)
{
    struct tm time = {0}, zone = {0};
    int64_t milliseconds = 0;

    text = strptime(text, "%Y-%m-%dT%H:%M:%S", &time);
    if (!text)
        return false;
    if (*text == '.')
        for (int64_t weight = 100; isdigit((unsigned char)*++text); weight /= 10)
            milliseconds += weight * (*text - '0');

    text = strptime(text, "%z", &zone);
    if (!text || *text)
        return false;
    *ret_unix_ms = 1000 * (timegm(&time) - zone.tm_gmtoff) + milliseconds;
    return true;
}

int query_read_time(const json_t *query, const char *key, int64_t *unix_ms, struct error *err)
{
    const char *text = "";

    int r = json_read_text(query, key, &text, err);
    if (r > 0 && !parse_time(text, unix_ms))
        return fail(err, -EINVAL, "'%s' must be a time such as 2026-01-31T12:00:00Z", key);
    return r;
}

int query_read_choice(const json_t *query, const char *key, const char *first, const char *second,
                      bool *is_second, struct error *err)
{
    const char *text = "";

    int r = json_read_text(query, key, &text, err);
    if (r <= 0)
        return r;
    if (strcmp(text, first) != 0 && strcmp(text, second) != 0)
        return fail(err, -EINVAL, "'%s' must be '%s' or '%s'", key, first, second);
    *is_second = strcmp(text, second) == 0;
    return 1;
}

static bool add_pair(json_t *pairs, struct slice pair)
{
    _auto_buffer_ struct buffer name = BUFFER(pair.len + 1), value = BUFFER(pair.len + 1);
    struct slice encoded_name;

    return slice_take_until(&pair, '=', &encoded_name) &&
           percent_decode(&name, encoded_name, true) && percent_decode(&value, pair, true) &&
           json_object_setn_new(pairs, buffer_text(&name), name.len,
                                json_stringn(buffer_text(&value), value.len)) == 0;
}

int query_read_pairs(const json_t *query, const char *key, json_t *pairs, struct error *err)
{
    struct slice text = SLICE("");

    int r = json_read_slice(query, key, &text, err);
    if (r <= 0)
        return r;

    _auto_buffer_ struct buffer decoded = BUFFER(text.len + 1);
    bool valid = percent_decode(&decoded, text, true);
    for (struct slice rest = buffer_slice(&decoded), pair; slice_take_field(&rest, '&', &pair);)
        valid = valid && add_pair(pairs, pair);
    return valid ? 1 : fail(err, -EINVAL, "'%s' must be URL-encoded pairs such as a=1&b=2", key);
}
