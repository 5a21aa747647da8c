#include "cli/config.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/suggest.h"
#include "cli/dotenv.h"

#define FILE_MAX MIB
#define PREFIX "AREIA_"
#define LIST_SEPARATORS ", \t\n"

static char *variable_of(const struct option_spec *spec)
{
    char *name = xasprintf(PREFIX "%s", spec->name);

    for (char *letter = name; *letter; letter++)
        *letter = *letter == '-' ? '_' : (char)toupper(*letter);
    return name;
}

/* A key may be spelled as the option or as its variable. */
static int find_key(const struct flat_options *flat, const char *key,
                    const struct option_spec **ret_spec, struct error *err)
{
    _auto_free_ char *name = xstrdup(key);
    struct slice rest = slice_of(name);

    for (char *letter = name; *letter; letter++)
        *letter = *letter == '_' ? '-' : (char)tolower(*letter);
    (void)(slice_take_prefix(&rest, "--") || slice_take_prefix(&rest, "areia-"));

    struct suggestion suggestion = {.typed = rest.ptr};
    for (size_t i = 0; i < flat->count; i++) {
        *ret_spec = &flat->items[i];
        if (slice_is(rest, flat->items[i].name))
            return 0;
        suggestion_consider(&suggestion, flat->items[i].name);
    }
    if (suggestion.best)
        return fail(err, -EINVAL, "unknown key '%s'; did you mean '%s'?", key, suggestion.best);
    return fail(err, -EINVAL, "unknown key '%s'; `areia serve --help` lists the options", key);
}

static int read_switch(const struct option_spec *spec, struct slice value, struct error *err)
{
    static const char *const words[] = {"false", "true", "no", "yes", "off", "on", "0", "1"};

    for (size_t i = 0; i < ARRAY_SIZE(words); i++)
        if (slice_is_nocase(value, words[i]))
            return (int)(i % 2);
    return fail(err, -EINVAL, "%s is true or false, not '%.*s'", spec->name, SLICE_ARG(value));
}

static int add_arguments(const struct option_spec *spec, const char *value, json_t *arguments,
                         struct error *err)
{
    union {
        int64_t number;
        const char *text;
    } scratch;

    if (spec->kind == OPTION_FLAG) {
        int r = read_switch(spec, slice_of(value), err);
        if (r > 0)
            json_array_append_new(arguments, json_sprintf("--%s", spec->name));
        return r;
    }

    const char *separators = spec->kind == OPTION_LIST ? LIST_SEPARATORS : "";
    while (*(value += strspn(value, separators))) {
        int length = (int)strcspn(value, separators);
        _auto_free_ char *argument = xasprintf("--%s=%.*s", spec->name, length, value);
        struct option_spec alone[2] = {*spec};

        /* Checked here, where the message can still say whence it came. */
        alone[0].offset = 0;
        if (spec->kind != OPTION_LIST &&
            options_parse(alone, &scratch, (char *[]){argument, NULL}, 0, err) < 0)
            return err->code;
        json_array_append_new(arguments, json_string_nocheck(argument));
        value += length;
    }
    return 0;
}

int config_parse(const struct option_spec *server, struct slice text, json_t **ret_variables,
                 struct error *err)
{
    _auto_json_ json_t *entries = NULL, *variables = json_object(), *unused = json_array();
    struct flat_options flat = {0};
    const char *key;
    json_t *entry;

    options_flatten(server, &flat);
    if (dotenv_parse(text, &entries, err) < 0)
        return err->code;

    json_object_foreach (entries, key, entry) {
        const char *value = json_string_value(entry);
        const struct option_spec *spec = NULL;

        if (find_key(&flat, key, &spec, err) < 0 ||
            (*value && add_arguments(spec, value, unused, err) < 0))
            return err->code;
        if (spec->kind == OPTION_PATH && *value && *value != '/')
            return fail(err, -EINVAL, "%s needs an absolute path, not '%s'", key, value);

        _auto_free_ char *name = variable_of(spec);
        if (json_object_get(variables, name))
            return fail(err, -EINVAL, "%s is set twice", spec->name);
        json_object_set(variables, name, entry);
    }
    *ret_variables = take_ptr(&variables);
    return 0;
}

static int export_file(const struct option_spec *server, struct error *err)
{
    _auto_wipe_buffer_ struct buffer text = BUFFER(FILE_MAX);
    _auto_json_ json_t *variables = NULL;
    const char *chosen = getenv(CONFIG_VARIABLE), *path = chosen ?: CONFIG_DEFAULT_PATH, *name;
    json_t *value;

    int r = *path ? file_read(AT_FDCWD, path, &text, err) : 0;
    /* Whoever may not read it is told next that the command needs root. */
    if (r < 0 && (chosen || (r != -ENOENT && r != -EACCES)))
        return r;
    if (text.len > 0 && config_parse(server, buffer_slice(&text), &variables, err) < 0)
        return fail_context(err, "%s", path);

    json_object_foreach (variables, name, value)
        setenv(name, json_string_value(value), false);
    setenv(CONFIG_VARIABLE, "", true);
    return 0;
}

bool config_was_typed(const char *name, char *const *typed)
{
    for (; *typed; typed++) {
        struct slice rest = slice_of(*typed);

        if (slice_take_prefix(&rest, "--") && slice_take_prefix(&rest, name) &&
            (rest.len == 0 || slice_starts_with(rest, "=")))
            return true;
    }
    return false;
}

/* Except for paths, the name is not enough: `team set` has some of the server's, with another
 * meaning. */
static bool is_among(const struct option_spec *spec, const struct flat_options *flat)
{
    for (size_t i = 0; i < flat->count; i++)
        if (strcmp(flat->items[i].name, spec->name) == 0 &&
            (spec->kind == OPTION_PATH || slice_is(slice_of(spec->help), flat->items[i].help)))
            return true;
    return false;
}

int config_expand(const struct option_spec *server, const struct option_spec *options,
                  char *const *typed, char ***ret_arguments, struct error *err)
{
    _auto_json_ json_t *added = json_array();
    struct flat_options known = {0}, own = {0};
    size_t typed_count = 0;

    options_flatten(server, &known);
    options_flatten(options, &own);
    for (const struct option_spec *spec = own.items; spec < own.items + own.count; spec++) {
        if (!is_among(spec, &known))
            continue;
        if (export_file(server, err) < 0)
            return err->code;

        _auto_free_ char *name = variable_of(spec);
        const char *value = getenv(name);
        if (value && *value && !config_was_typed(spec->name, typed) &&
            add_arguments(spec, value, added, err) < 0)
            return fail_context(err, "%s", name);
    }

    while (typed[typed_count])
        typed_count++;
    char **next = *ret_arguments = xcalloc(json_array_size(added) + typed_count + 1, sizeof *next);
    for (size_t i = 0; i < json_array_size(added); i++)
        *next++ = xstrdup(json_string_value(json_array_get(added, i)));
    for (size_t i = 0; i < typed_count; i++)
        *next++ = typed[i];
    return 0;
}
