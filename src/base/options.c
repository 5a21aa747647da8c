#include "base/options.h"

#include <assert.h>
#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "base/slice.h"
#include "base/suggest.h"

// NOLINTNEXTLINE(misc-no-recursion): the tables are ours, and shallow
static void flatten_at(const struct option_spec *table, size_t base, struct flat_options *flat)
{
    for (const struct option_spec *spec = table; spec && spec->kind != OPTION_END; spec++) {
        if (spec->kind == OPTION_GROUP) {
            flatten_at(spec->group, base + spec->offset, flat);
            continue;
        }
        assert(flat->count < OPTIONS_MAX);
        flat->items[flat->count] = *spec;
        flat->items[flat->count++].offset += base;
    }
}

void options_flatten(const struct option_spec *table, struct flat_options *flat)
{
    flatten_at(table, 0, flat);
}

static int assign(const struct option_spec *spec, void *settings, const char *value,
                  struct error *err)
{
    void *field = (char *)settings + spec->offset;

    if (spec->kind == OPTION_FLAG) {
        *(bool *)field = true;
    } else if (spec->kind == OPTION_NUMBER) {
        if (!slice_to_int(slice_of(value), spec->min, spec->max, field))
            return fail(err, -EINVAL,
                        "--%s takes a whole number from %" PRId64 " to %" PRId64 ", not '%s'",
                        spec->name, spec->min, spec->max, value);
    } else if (spec->kind == OPTION_LIST) {
        struct option_list *list = field;
        if (list->count == OPTION_LIST_MAX)
            return fail(err, -EINVAL, "--%s may be given at most %d times", spec->name,
                        OPTION_LIST_MAX);
        list->items[list->count++] = value;
    } else if (spec->kind == OPTION_PATH && !*value) {
        return fail(err, -EINVAL, "--%s needs a path, and got an empty one", spec->name);
    } else {
        *(const char **)field = value;
    }
    return 0;
}

/* Takes the next argument as the value if none was attached. */
static int assign_next(const struct option_spec *spec, void *settings, const char *attached,
                       char ***cursor, struct error *err)
{
    if (!attached && !**cursor)
        return fail(err, -EINVAL, "--%s needs a value", spec->name);
    return assign(spec, settings, attached ? attached : *(*cursor)++, err);
}

static int fail_unknown(const struct flat_options *flat, struct slice name, struct error *err)
{
    char typed[64];
    struct suggestion suggestion = {.typed = typed};

    if (slice_copy(name, typed, sizeof typed))
        for (size_t i = 0; i < flat->count; i++)
            suggestion_consider(&suggestion, flat->items[i].name);
    if (suggestion.best)
        return fail(err, -EINVAL, "unknown option --%s; did you mean --%s?", typed,
                    suggestion.best);
    return fail(err, -EINVAL, "unknown option --%.*s", SLICE_ARG(name));
}

/* `text` is "name" or "name=value". */
static int parse_long(const struct flat_options *flat, void *settings, const char *text,
                      char ***cursor, struct error *err)
{
    struct slice name = {text, strcspn(text, "=")};
    const char *attached = text[name.len] ? text + name.len + 1 : NULL;

    for (const struct option_spec *spec = flat->items; spec < flat->items + flat->count; spec++) {
        if (!slice_is(name, spec->name))
            continue;
        if (spec->kind != OPTION_FLAG)
            return assign_next(spec, settings, attached, cursor, err);
        if (attached)
            return fail(err, -EINVAL, "--%s takes no value", spec->name);
        return assign(spec, settings, "", err);
    }
    return fail_unknown(flat, name, err);
}

/* Flags may be run together, and the last letter may have its value attached. */
static int parse_short(const struct flat_options *flat, void *settings, const char *letters,
                       char ***cursor, struct error *err)
{
    for (; *letters; letters++) {
        const struct option_spec *spec = flat->items, *end = flat->items + flat->count;
        while (spec < end && spec->letter != *letters)
            spec++;
        if (spec == end)
            return fail(err, -EINVAL, "unknown option -%c", *letters);
        if (spec->kind != OPTION_FLAG)
            return assign_next(spec, settings, letters[1] ? letters + 1 : NULL, cursor, err);
        assign(spec, settings, "", err);
    }
    return 0;
}

static int assign_fallbacks(const struct flat_options *flat, void *settings, struct error *err)
{
    for (const struct option_spec *spec = flat->items; spec < flat->items + flat->count; spec++) {
        if (!spec->fallback || spec->kind == OPTION_FLAG || spec->kind == OPTION_LIST)
            continue;
        int r = assign(spec, settings, spec->fallback, err);
        if (r < 0)
            return r;
    }
    return 0;
}

int options_parse(const struct option_spec *table, void *settings, char **args,
                  size_t verbatim_after, struct error *err)
{
    struct flat_options flat = {0};
    char **kept = args, **cursor = args;
    bool ended = false;

    options_flatten(table, &flat);
    int r = assign_fallbacks(&flat, settings, err);
    while (r == 0 && *cursor) {
        char *arg = *cursor++;
        ended = ended || (verbatim_after > 0 && (size_t)(kept - args) >= verbatim_after);
        if (ended || arg[0] != '-' || !arg[1])
            *kept++ = arg;
        else if (strcmp(arg, "--") == 0)
            ended = true;
        else if (strcmp(arg, "--help") == 0 || strcmp(arg, "-h") == 0)
            r = OPTIONS_HELP;
        else if (arg[1] == '-')
            r = parse_long(&flat, settings, arg + 2, &cursor, err);
        else
            r = parse_short(&flat, settings, arg + 1, &cursor, err);
    }
    *kept = NULL;
    return r;
}
