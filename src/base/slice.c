#include "base/slice.h"

#include <string.h>
#include <strings.h>

#include "base/memory.h"

struct slice slice_of(const char *text)
{
    return text ? (struct slice){text, strlen(text)} : SLICE("");
}

bool slice_equal(struct slice a, struct slice b)
{
    return a.len == b.len && (a.len == 0 || memcmp(a.ptr, b.ptr, a.len) == 0);
}

bool slice_is(struct slice slice, const char *text)
{
    return slice_equal(slice, slice_of(text));
}

bool slice_is_nocase(struct slice slice, const char *text)
{
    return slice.len == strlen(text) &&
           (slice.len == 0 || strncasecmp(slice.ptr, text, slice.len) == 0);
}

bool slice_starts_with(struct slice slice, const char *prefix)
{
    size_t length = strlen(prefix);
    return length <= slice.len && slice_is((struct slice){slice.ptr, length}, prefix);
}

bool slice_ends_with(struct slice slice, const char *suffix)
{
    size_t length = strlen(suffix);
    struct slice before;

    return length <= slice.len && slice_take(&slice, slice.len - length, &before) &&
           slice_is(slice, suffix);
}

static bool is_blank(char byte)
{
    return byte == ' ' || byte == '\t' || byte == '\r' || byte == '\n';
}

struct slice slice_trim(struct slice slice)
{
    while (slice.len > 0 && is_blank(slice.ptr[0]))
        slice = (struct slice){slice.ptr + 1, slice.len - 1};
    while (slice.len > 0 && is_blank(slice.ptr[slice.len - 1]))
        slice.len--;
    return slice;
}

bool slice_take(struct slice *cursor, size_t count, struct slice *ret_taken)
{
    if (count > cursor->len)
        return false;

    struct slice taken = {cursor->ptr, count};
    if (count > 0)
        *cursor = (struct slice){cursor->ptr + count, cursor->len - count};
    *ret_taken = taken;
    return true;
}

bool slice_take_prefix(struct slice *cursor, const char *prefix)
{
    struct slice taken;
    return slice_starts_with(*cursor, prefix) && slice_take(cursor, strlen(prefix), &taken);
}

bool slice_take_until(struct slice *cursor, char separator, struct slice *ret_taken)
{
    const char *found = cursor->len ? memchr(cursor->ptr, separator, cursor->len) : NULL;
    if (!found || !slice_take(cursor, (size_t)(found - cursor->ptr) + 1, ret_taken))
        return false;

    ret_taken->len--;
    return true;
}

bool slice_take_field(struct slice *cursor, char separator, struct slice *ret_field)
{
    return cursor->len > 0 && (slice_take_until(cursor, separator, ret_field) ||
                               slice_take(cursor, cursor->len, ret_field));
}

bool slice_take_be(struct slice *cursor, size_t width, uint32_t *ret_value)
{
    struct slice bytes;
    uint32_t value = 0;

    if (!slice_take(cursor, width, &bytes))
        return false;
    for (size_t i = 0; i < bytes.len; i++)
        value = value << 8 | (unsigned char)bytes.ptr[i];
    *ret_value = value;
    return true;
}

bool slice_to_int(struct slice slice, int64_t min, int64_t max, int64_t *ret_value)
{
    int sign = slice_take_prefix(&slice, "-") ? -1 : 1;
    int64_t value = 0;

    for (size_t i = 0; i < slice.len; i++) {
        int digit = slice.ptr[i] - '0';
        if (digit < 0 || digit > 9 || __builtin_mul_overflow(value, 10, &value) ||
            __builtin_add_overflow(value, sign * digit, &value))
            return false;
    }
    if (slice.len == 0 || value < min || value > max)
        return false;

    *ret_value = value;
    return true;
}

bool slice_copy(struct slice slice, char *target, size_t size)
{
    if (slice.len >= size || (slice.len > 0 && memchr(slice.ptr, 0, slice.len)))
        return false;
    if (slice.len > 0)
        memcpy(target, slice.ptr, slice.len);
    target[slice.len] = '\0';
    return true;
}

char *slice_dup(struct slice slice)
{
    char *copy = xcalloc(slice.len + 1, 1);

    if (slice.len > 0)
        memcpy(copy, slice.ptr, slice.len);
    return copy;
}

void slice_copy_printable(struct slice slice, char *target, size_t size)
{
    size_t length = slice.len < size ? slice.len : size - 1;

    for (size_t i = 0; i < length; i++)
        target[i] = (char)(slice.ptr[i] >= ' ' && slice.ptr[i] <= '~' ? slice.ptr[i] : '?');
    target[length] = '\0';
}
