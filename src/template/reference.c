#include "template/reference.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

#define WORD_RULE "1 to 127 letters, digits, '-', '_' or '.', and starts with neither '-' nor '.'"

static bool fold_word(struct slice word, char *folded, size_t size)
{
    if (word.len == 0 || !slice_copy(word, folded, size))
        return false;
    for (char *letter = folded; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    return *folded != '.' && *folded != '-' &&
           strspn(folded, RANDOM_ALPHANUMERIC "-_.") == word.len;
}

int template_reference_parse(const char *text, struct template_reference *ret_reference,
                             struct error *err)
{
    struct template_reference reference = {0};
    struct slice rest = slice_trim(slice_of(text)), team, name;

    if (slice_take_until(&rest, '/', &team) &&
        (team.len == 0 || !slice_copy(team, reference.team, sizeof reference.team)))
        return fail(err, -EINVAL, "what stands before the '/' in a template's name is a team");

    bool has_tag = slice_take_until(&rest, ':', &name);
    if (!fold_word(has_tag ? name : rest, reference.name, sizeof reference.name))
        return fail(err, -EINVAL, "a template's name is " WORD_RULE);
    if (has_tag && !fold_word(rest, reference.tag, sizeof reference.tag))
        return fail(err, -EINVAL, "a tag is " WORD_RULE);
    *ret_reference = reference;
    return 0;
}

static bool is_uuid(const char *text)
{
    return strlen(text) == UUID_SIZE - 1 && text[strspn(text, RANDOM_HEX "-")] == '\0' &&
           text[8] == '-';
}

static int add_tag(struct slice text, json_t *seen, json_t *tags, struct error *err)
{
    char tag[TEMPLATE_TAG_SIZE];

    if (!fold_word(slice_trim(text), tag, sizeof tag))
        return fail(err, -EINVAL, "a tag is " WORD_RULE);
    if (is_uuid(tag))
        return fail(err, -EINVAL, "the tag '%s' would be taken for a build's id", tag);
    if (!json_object_get(seen, tag))
        json_array_append_new(tags, json_string(tag));
    json_object_set_new(seen, tag, json_true());
    return 0;
}

int template_tags_parse(const char *first, const json_t *list, json_t **ret_tags, struct error *err)
{
    _auto_json_ json_t *tags = json_array(), *seen = json_object();

    if (json_array_size(list) > TEMPLATE_TAGS_MAX)
        return fail(err, -EINVAL, "a template has at most %d tags", TEMPLATE_TAGS_MAX);
    if (*first && add_tag(slice_of(first), seen, tags, err) < 0)
        return err->code;
    for (size_t i = 0; i < json_array_size(list); i++)
        if (add_tag(json_slice(json_array_get(list, i)), seen, tags, err) < 0)
            return err->code;
    *ret_tags = take_ptr(&tags);
    return 0;
}

const char *const template_reserved_names[] = {"base", "code-interpreter-v1",
                                               "code-interpreter-full", NULL};

bool template_name_is_reserved(const char *name)
{
    const char *const *reserved = template_reserved_names;

    while (*reserved && strcmp(*reserved, name) != 0)
        reserved++;
    return *reserved != NULL;
}
