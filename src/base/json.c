#include "base/json.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/utf8.h"

struct shape {
    size_t depth, values; /* the values are those inside containers; an empty one counts as one */
};

static struct shape shape_of(struct slice text)
{
    struct shape shape = {0};
    bool in_string = false;
    size_t depth = 0;

    for (size_t i = 0; i < text.len; i++) {
        char c = text.ptr[i];

        if (c == '"') {
            in_string = !in_string;
        } else if (in_string) {
            i += c == '\\';
        } else if (c == '[' || c == '{') {
            shape.values++;
            if (++depth > shape.depth)
                shape.depth = depth;
        } else if (c == ',') {
            shape.values++;
        } else if ((c == ']' || c == '}') && depth > 0) {
            depth--;
        }
    }
    return shape;
}

int json_parse(struct slice text, json_t **ret_value, struct error *err)
{
    json_error_t problem;

    /* jansson recurses 2,048 levels deep, which a thread's small stack does not hold. */
    if (shape_of(text).depth > JSON_DEPTH_MAX)
        return fail(err, -EINVAL, "invalid JSON: nested more than %d levels deep", JSON_DEPTH_MAX);

    json_t *value =
        json_loadb(text.len ? text.ptr : "", text.len, JSON_DECODE_ANY | JSON_ALLOW_NUL, &problem);
    if (!value) {
        /* jansson goes on to quote the input, which may be a secret. */
        char *quotation = strstr(problem.text, " near '");
        if (quotation)
            *quotation = '\0';
        return fail(err, -EINVAL, "invalid JSON at byte %d: %s", problem.position, problem.text);
    }
    *ret_value = value;
    return 0;
}

int json_parse_object(struct slice text, json_t **ret_object, struct error *err)
{
    _auto_json_ json_t *value = NULL;

    int r = json_parse(slice_trim(text).len ? text : SLICE("{}"), &value, err);
    if (r < 0)
        return r;
    if (!json_is_object(value))
        return fail(err, -EINVAL, "invalid JSON: expected an object");
    *ret_object = take_ptr(&value);
    return 0;
}

int json_check_values(struct slice text, size_t max, struct error *err)
{
    struct shape shape = shape_of(text);

    if (shape.depth <= JSON_DEPTH_MAX && shape.values > max)
        return fail(err, -EFBIG, "the JSON holds more than %zu values", max);
    return 0;
}

int json_parse_request(struct slice text, json_t **ret_object, struct error *err)
{
    return json_check_values(text, JSON_REQUEST_VALUES_MAX, err)
               ?: json_parse_object(text, ret_object, err);
}

void json_empty_nested(struct buffer *text)
{
    bool in_string = false, is_escaped = false;
    size_t depth = 0;

    for (size_t i = 0; i < text->len; i++) {
        char c = text->data[i];

        depth -= !in_string && (c == ']' || c == '}') && depth > 0;
        if (depth > 1)
            text->data[i] = ' ';
        depth += !in_string && (c == '[' || c == '{');
        in_string ^= c == '"' && !is_escaped;
        is_escaped = in_string && c == '\\' && !is_escaped;
    }
}

static int append_piece(const char *piece, size_t len, void *buffer)
{
    return buffer_append(buffer, (struct slice){piece, len}) ? 0 : -1;
}

bool json_append(struct buffer *buffer, const json_t *value)
{
    return json_dump_callback(value, append_piece, buffer, JSON_COMPACT | JSON_ENCODE_ANY) == 0;
}

char *json_to_text(const json_t *value)
{
    char *text = json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY);

    return text ? text : xstrdup("null");
}

json_t *json_from_bytes(struct slice bytes)
{
    json_t *string = json_stringn(bytes.len ? bytes.ptr : "", bytes.len);
    if (string)
        return string;

    _auto_buffer_ struct buffer repaired = BUFFER(3 * bytes.len);
    utf8_repair(&repaired, bytes);
    return json_stringn_nocheck(buffer_text(&repaired), repaired.len);
}

struct slice json_slice(const json_t *string)
{
    if (!json_is_string(string))
        return SLICE("");
    return (struct slice){json_string_value(string), json_string_length(string)};
}

json_t *json_from_time(int64_t unix_ms)
{
    char text[TIMESTAMP_SIZE];

    return json_string_nocheck(clock_format(unix_ms, text));
}

json_t *json_field(const json_t *object, const char *key)
{
    json_t *value = json_object_get(object, key);

    return json_is_null(value) ? NULL : value;
}

int json_require(const json_t *object, const char *key, struct error *err)
{
    return json_field(object, key) ? 0 : fail(err, -EINVAL, "'%s' is required", key);
}

static bool is_text(const json_t *value)
{
    return json_is_string(value) && strlen(json_string_value(value)) == json_string_length(value);
}

int json_read_bool(const json_t *object, const char *key, bool *value, struct error *err)
{
    const json_t *field = json_field(object, key);

    if (!field)
        return 0;
    if (!json_is_boolean(field))
        return fail(err, -EINVAL, "'%s' must be true or false", key);
    *value = json_is_true(field);
    return 1;
}

static bool to_integer(const json_t *field, int64_t *ret_number)
{
    const double exact_max = 0x1p53;
    double real = json_real_value(field);

    if (json_is_integer(field))
        *ret_number = json_integer_value(field);
    else if (json_is_real(field) && real >= -exact_max && real <= exact_max &&
             real == (double)(int64_t)real)
        *ret_number = (int64_t)real;
    else
        return slice_to_int(json_slice(field), INT64_MIN, INT64_MAX, ret_number);
    return true;
}

int json_read_int(const json_t *object, const char *key, int64_t min, int64_t max, int64_t *value,
                  struct error *err)
{
    const json_t *field = json_field(object, key);
    int64_t number = 0;

    if (!field)
        return 0;
    if (!to_integer(field, &number) || number < min || number > max)
        return fail(err, -EINVAL, "'%s' must be a whole number from %" PRId64 " to %" PRId64, key,
                    min, max);
    *value = number;
    return 1;
}

int json_read_slice(const json_t *object, const char *key, struct slice *value, struct error *err)
{
    const json_t *field = json_field(object, key);

    if (!field)
        return 0;
    if (!json_is_string(field))
        return fail(err, -EINVAL, "'%s' must be a string", key);
    *value = json_slice(field);
    return 1;
}

int json_read_text(const json_t *object, const char *key, const char **value, struct error *err)
{
    struct slice text = SLICE("");

    int r = json_read_slice(object, key, &text, err);
    if (r <= 0)
        return r;
    if (memchr(text.ptr, '\0', text.len))
        return fail(err, -EINVAL, "'%s' must not contain NUL", key);
    *value = text.ptr;
    return 1;
}

static int read_container(const json_t *object, const char *key, json_type type, json_t **value,
                          struct error *err)
{
    json_t *field = json_field(object, key);

    if (!field)
        return 0;
    if (json_typeof(field) != type)
        return fail(err, -EINVAL, "'%s' must be an %s", key,
                    type == JSON_ARRAY ? "array" : "object");
    *value = field;
    return 1;
}

int json_read_object(const json_t *object, const char *key, json_t **value, struct error *err)
{
    return read_container(object, key, JSON_OBJECT, value, err);
}

int json_read_array(const json_t *object, const char *key, json_t **value, struct error *err)
{
    return read_container(object, key, JSON_ARRAY, value, err);
}

int json_read_text_list(const json_t *object, const char *key, json_t **value, struct error *err)
{
    const json_t *list = json_field(object, key);

    for (size_t i = 0; i < json_array_size(list); i++)
        if (!is_text(json_array_get(list, i)))
            return fail(err, -EINVAL, "'%s[%zu]' must be a string without NUL", key, i);
    return json_read_array(object, key, value, err);
}

int json_read_text_map(const json_t *object, const char *key, json_t **value, struct error *err)
{
    json_t *map = json_field(object, key);

    for (void *it = json_object_iter(map); it; it = json_object_iter_next(map, it))
        if (!is_text(json_object_iter_value(it)))
            return fail(err, -EINVAL, "'%s.%.100s' must be a string without NUL", key,
                        json_object_iter_key(it));
    return json_read_object(object, key, value, err);
}
