#include "image/name.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/random.h"

#define UPPER_CASE "ABCDEFGHIJKLMNOPQRSTUVWXYZ"

static bool consists_of(const char *text, const char *alphabet)
{
    return text[0] != '\0' && text[strspn(text, alphabet)] == '\0';
}

bool digest_parse(struct slice text, char ret_hex[static LAYER_ID_SIZE])
{
    return slice_take_prefix(&text, "sha256:") && text.len == LAYER_ID_SIZE - 1 &&
           slice_copy(text, ret_hex, LAYER_ID_SIZE) && consists_of(ret_hex, RANDOM_HEX);
}

bool registry_parse(struct slice text, char ret_registry[static DESTINATION_TEXT_SIZE])
{
    struct destination destination;

    if (!destination_parse(text, &destination))
        return false;
    destination_format(&destination, ret_registry);
    if (strcmp(ret_registry, "index." DEFAULT_REGISTRY) == 0 ||
        strcmp(ret_registry, "registry-1." DEFAULT_REGISTRY) == 0)
        memcpy(ret_registry, DEFAULT_REGISTRY, sizeof DEFAULT_REGISTRY);
    return true;
}

/* It becomes part of a URL, so each of its parts starts and ends with a letter or a digit. */
static bool is_repository(const char *text)
{
    if (!consists_of(text, RANDOM_ALPHANUMERIC "._-/") || slice_ends_with(slice_of(text), "/"))
        return false;
    for (struct slice rest = slice_of(text), part; slice_take_field(&rest, '/', &part);)
        if (part.len == 0 || strchr("._-", part.ptr[0]) || strchr("._-", part.ptr[part.len - 1]))
            return false;
    return true;
}

/* Returns what is wrong with it, or NULL. */
static const char *parse(struct slice text, struct image_name *name)
{
    struct slice rest = text, first, path;

    if (memmem(text.ptr, text.len, "://", 3))
        return "leave out http:// or https://";
    if (slice_take_until(&rest, '@', &text) && !digest_parse(rest, name->digest))
        return "a digest is sha256: and 64 hexadecimal digits";

    rest = text;
    if (slice_take_until(&rest, '/', &first) &&
        (memchr(first.ptr, '.', first.len) || memchr(first.ptr, ':', first.len) ||
         slice_is(first, "localhost"))) {
        if (!registry_parse(first, name->registry))
            return "a registry is HOST or HOST:PORT";
        text = rest;
    }

    if (!slice_take_until(&text, ':', &path))
        path = text;
    else if (!slice_copy(text, name->tag, sizeof name->tag) || strchr(".-", name->tag[0]) ||
             !consists_of(name->tag, RANDOM_ALPHANUMERIC UPPER_CASE "._-"))
        return "a tag is at most 128 letters, digits, '_', '.' and '-'";

    bool official =
        strcmp(name->registry, DEFAULT_REGISTRY) == 0 && !memchr(path.ptr, '/', path.len);
    size_t length = (size_t)snprintf(name->repository, sizeof name->repository, "%s%.*s",
                                     official ? "library/" : "", SLICE_ARG(path));
    if (length >= sizeof name->repository || !is_repository(name->repository))
        return "a repository is at most 255 lower-case letters and digits, with '/', '.', '_' or "
               "'-' between them";
    return NULL;
}

int image_name_parse(const char *text, struct image_name *ret_name, struct error *err)
{
    struct image_name name = {.registry = DEFAULT_REGISTRY, .tag = "latest"};
    struct slice trimmed = slice_trim(slice_of(text));

    const char *objection = trimmed.len == 0 ? "it is empty" : parse(trimmed, &name);
    if (objection)
        return fail(err, -EINVAL, "'%.200s' is not the name of an image: %s", text, objection);
    *ret_name = name;
    return 0;
}
