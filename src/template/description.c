#include "template/description.h"

#include <errno.h>
#include <fcntl.h>

#include "base/file.h"

#define DESCRIPTION_MAX (256 * KIB)

static int check_version(const json_t *description, struct error *err)
{
    if (json_integer_value(json_field(description, "version")) != DESCRIPTION_VERSION)
        return fail(err, -EIO, "the template was built by another release of Areia");
    return 0;
}

int description_of_built_in(const struct instance *instance, const char *name,
                            json_t **ret_description, struct error *err)
{
    _auto_free_ char *path = xasprintf("%s/templates/%s.json", instance->run, name);
    _auto_buffer_ struct buffer text = BUFFER(DESCRIPTION_MAX);
    _auto_json_ json_t *description = NULL;

    int r = file_read(AT_FDCWD, path, &text, err);
    if (r == -ENOENT)
        return fail(err, r, "template '%s' not found; on the server, run `areia template build %s`",
                    name, name);
    if (r < 0 || json_parse_object(buffer_slice(&text), &description, err) < 0 ||
        check_version(description, err) < 0)
        return fail(err, -EIO, "template '%s': %s", name, err->message);
    *ret_description = take_ptr(&description);
    return 0;
}

int description_of_content(const struct instance *instance, const json_t *content,
                           json_t **ret_description, struct error *err)
{
    _auto_json_ json_t *base = NULL;

    if (check_version(content, err) < 0 ||
        description_of_built_in(instance, TEMPLATE_BASE, &base, err) < 0)
        return err->code;
    *ret_description = json_deep_copy(content);
    json_object_set_new(*ret_description, "registries",
                        json_incref(json_field(base, "registries")) ?: json_array());
    return 0;
}

int description_of_root(struct store *store, const struct instance *instance, const char *root,
                        json_t **ret_description, struct error *err)
{
    _auto_rows_ struct store_rows rows = {0};
    _auto_json_ json_t *content = NULL;

    if (template_name_is_reserved(root))
        return description_of_built_in(instance, root, ret_description, err);

    int r = store_query(
        store, "SELECT content FROM template_builds WHERE root = $1 AND content <> '' LIMIT 1",
        STORE_ARGS(STORE_TEXT(root)), &rows, err);
    if (r == 0) /* its owner has deleted it under another team's sandbox */
        return description_of_built_in(instance, TEMPLATE_BASE, ret_description, err);
    if (r < 0 || json_parse_object(store_row(&rows, 0)->bytes, &content, err) < 0)
        return err->code;
    return description_of_content(instance, content, ret_description, err);
}
