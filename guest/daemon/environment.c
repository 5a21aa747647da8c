#include "daemon/environment.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/json.h"

#define VARIABLES_MAX 4096
/* What execve() takes in one string. */
#define VARIABLE_SIZE_MAX (128 * KIB)

static struct slice name_of(const char *entry)
{
    return (struct slice){entry, strcspn(entry, "=")};
}

/* The count if there is none. */
static size_t index_of(const struct environment *environment, struct slice name)
{
    size_t i = 0;

    while (i < environment->count && !slice_equal(name_of(environment->entries[i]), name))
        i++;
    return i;
}

static void put(struct environment *environment, char *entry)
{
    size_t i = index_of(environment, name_of(entry));

    if (i < environment->count) {
        free(environment->entries[i]);
    } else {
        environment->entries = xreallocarray(environment->entries, i + 2, sizeof(char *));
        environment->entries[++environment->count] = NULL;
    }
    environment->entries[i] = entry;
}

void environment_set(struct environment *environment, const char *name, const char *value)
{
    put(environment, xasprintf("%s=%s", name, value));
}

void environment_merge(struct environment *environment, const struct environment *from)
{
    for (size_t i = 0; i < from->count; i++)
        put(environment, xstrdup(from->entries[i]));
}

int environment_merge_json(struct environment *environment, json_t *object, struct error *err)
{
    const char *name;
    json_t *value;

    if (!object || json_is_null(object))
        return 0;
    if (!json_is_object(object) || json_object_size(object) > VARIABLES_MAX)
        return fail(err, -EINVAL, "the environment must be an object of at most %d variables",
                    VARIABLES_MAX);

    json_object_foreach (object, name, value) {
        const char *text = json_string_value(value);
        if (!*name || strchr(name, '='))
            return fail(err, -EINVAL, "a variable's name is empty or holds '=': '%.*s'",
                        SLICE_ARG(name_of(name)));
        if (!text || strlen(text) != json_string_length(value))
            return fail(err, -EINVAL, "variable '%s' must be a string without NUL", name);
        if (strlen(name) + strlen(text) + sizeof "=" > VARIABLE_SIZE_MAX)
            return fail(err, -EINVAL, "variable '%s' is longer than 128 KiB", name);
        environment_set(environment, name, text);
    }
    return 0;
}

const char *environment_get(const struct environment *environment, const char *name)
{
    size_t i = index_of(environment, slice_of(name));

    return i < environment->count ? environment->entries[i] + strlen(name) + 1 : NULL;
}

json_t *environment_to_json(const struct environment *environment)
{
    json_t *object = json_object();

    for (size_t i = 0; i < environment->count; i++) {
        struct slice value = slice_of(environment->entries[i]), name;
        if (slice_take_until(&value, '=', &name))
            json_object_setn_new(object, name.ptr, name.len, json_from_bytes(value));
    }
    return object;
}

void environment_free(struct environment *environment)
{
    for (size_t i = 0; i < environment->count; i++)
        free(environment->entries[i]);
    free(environment->entries);
    *environment = (struct environment){0};
}
