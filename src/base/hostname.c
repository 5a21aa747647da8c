#include "base/hostname.h"

#include <ctype.h>
#include <string.h>

#define LABEL_MAX 63

static bool is_label(struct slice label)
{
    for (size_t i = 0; i < label.len; i++)
        if (!isalnum((unsigned char)label.ptr[i]) && label.ptr[i] != '-' && label.ptr[i] != '_')
            return false;
    return label.len > 0 && label.len <= LABEL_MAX;
}

static bool is_name(struct slice text)
{
    struct slice label;

    while (slice_take_until(&text, '.', &label))
        if (!is_label(label))
            return false;
    return is_label(text) && isalpha((unsigned char)text.ptr[0]);
}

static bool parse(struct slice text, bool with_wildcard, char ret_name[static HOSTNAME_SIZE])
{
    if (slice_ends_with(text, "."))
        text.len--;

    struct slice name = text;
    if (with_wildcard)
        slice_take_prefix(&name, "*.");
    if (!is_name(name) || !slice_copy(text, ret_name, HOSTNAME_SIZE))
        return false;
    for (char *letter = ret_name; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    return true;
}

bool hostname_parse(struct slice text, char ret_name[static HOSTNAME_SIZE])
{
    return parse(text, false, ret_name);
}

bool hostname_parse_pattern(struct slice text, char ret_pattern[static HOSTNAME_SIZE])
{
    return parse(text, true, ret_pattern);
}

bool hostname_matches(const char *pattern, const char *name)
{
    if (pattern[0] != '*')
        return strcasecmp(pattern, name) == 0;

    size_t suffix = strlen(++pattern), length = strlen(name);
    return length > suffix && strcasecmp(pattern, name + length - suffix) == 0;
}
