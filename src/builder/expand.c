#include "builder/expand.h"

#include <ctype.h>
#include <errno.h>

#include "builder/recipe.h"

#define NESTING_MAX 16

struct expansion {
    struct slice rest;
    const json_t *variables;
    struct buffer out;
    int depth;
};

static int expand_word(struct expansion *expansion, bool shown, struct error *err);

static struct slice take_name(struct slice *rest)
{
    struct slice name = {0};
    size_t length = 0;

    while (length < rest->len &&
           (isalpha((unsigned char)rest->ptr[length]) || rest->ptr[length] == '_' ||
            (length > 0 && isdigit((unsigned char)rest->ptr[length]))))
        length++;
    slice_take(rest, length, &name);
    return name;
}

/* After "${NAME". */
static int expand_braces(struct expansion *expansion, const json_t *value, bool shown,
                         struct error *err)
{
    struct slice *rest = &expansion->rest;
    bool is_plain = slice_starts_with(*rest, "}");
    bool is_set = slice_take_prefix(rest, ":") ? json_string_length(value) > 0 : value != NULL;
    bool is_fallback = slice_take_prefix(rest, "-");

    if (!is_plain && !is_fallback && !slice_take_prefix(rest, "+"))
        return fail(err, -EINVAL, "only ${NAME}, ${NAME:-word} and ${NAME:+word} are understood");
    if (shown && is_set && (is_plain || is_fallback))
        buffer_append(&expansion->out, json_slice(value));

    if (++expansion->depth > NESTING_MAX)
        return fail(err, -EINVAL, "variables are nested more than %d deep", NESTING_MAX);
    if (expand_word(expansion, shown && is_set != is_fallback, err) < 0)
        return err->code;
    expansion->depth--;
    return slice_take_prefix(rest, "}") ? 0 : fail(err, -EINVAL, "a '${' has no '}'");
}

/* After "$". */
static int expand_reference(struct expansion *expansion, bool shown, struct error *err)
{
    bool has_braces = slice_take_prefix(&expansion->rest, "{");
    struct slice name = take_name(&expansion->rest);
    const json_t *value =
        name.len ? json_object_getn(expansion->variables, name.ptr, name.len) : NULL;

    if (has_braces && name.len)
        return expand_braces(expansion, value, shown, err);
    if (shown)
        buffer_append(&expansion->out,
                      name.len ? json_slice(value) : slice_of(has_braces ? "${" : "$"));
    return 0;
}

/* Up to the end, or within braces up to the closing one. */
static int expand_word(struct expansion *expansion, bool shown, struct error *err)
{
    struct slice *rest = &expansion->rest, letter;

    while (rest->len && !(expansion->depth && slice_starts_with(*rest, "}"))) {
        if (slice_take_prefix(rest, "$")) {
            if (expand_reference(expansion, shown, err) < 0)
                return err->code;
            continue;
        }
        if (slice_starts_with(*rest, "\\$"))
            slice_take_prefix(rest, "\\");
        if (slice_take(rest, 1, &letter) && shown)
            buffer_append(&expansion->out, letter);
    }
    return 0;
}

int expand_variables(const char *text, const json_t *variables, char **ret_text, struct error *err)
{
    struct expansion expansion = {slice_of(text), variables, BUFFER(RECIPE_TEXT_MAX)};

    int r = expand_word(&expansion, true, err);
    if (r == 0 && expansion.out.overflowed)
        r = fail(err, -EINVAL, "a text grows beyond %zu KiB", RECIPE_TEXT_MAX / KIB);
    if (r == 0)
        *ret_text = xstrdup(buffer_text(&expansion.out));
    buffer_free(&expansion.out);
    return r;
}
