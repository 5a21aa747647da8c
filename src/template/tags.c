#include "template/tags.h"

#include <errno.h>

#include "base/clock.h"

/* A build is kept for some time after it has lost its last tag. */
static int touch_holder(struct store *store, const char *template_id, const char *tag,
                        struct error *err)
{
    return store_run(
        store,
        "UPDATE template_builds SET untagged_ms = $3 WHERE id ="
        " (SELECT build_id FROM template_tags WHERE template_id = $1 AND tag = $2)",
        STORE_ARGS(STORE_TEXT(template_id), STORE_TEXT(tag), STORE_INT(clock_unix_ms())), err);
}

int template_tags_move(struct store *store, const struct template_build *build, const json_t *tags,
                       enum tag_move move, struct error *err)
{
    int64_t newest_replaced = move == TAGS_REPLACE ? INT64_MAX : build->number;
    _auto_rows_ struct store_rows all = {0};

    for (size_t i = 0; i < json_array_size(tags); i++) {
        const char *tag = json_string_value(json_array_get(tags, i));

        if (touch_holder(store, build->template_id, tag, err) < 0 ||
            store_run(store,
                      "INSERT INTO template_tags (template_id, tag, build_id, created_ms)"
                      " VALUES ($1, $2, $3, $4) ON CONFLICT (template_id, tag) DO UPDATE"
                      " SET build_id = $3, created_ms = $4 WHERE $5 >="
                      " (SELECT number FROM template_builds WHERE id = template_tags.build_id)",
                      STORE_ARGS(STORE_TEXT(build->template_id), STORE_TEXT(tag),
                                 STORE_TEXT(build->id), STORE_INT(clock_unix_ms()),
                                 STORE_INT(newest_replaced)),
                      err) < 0)
            return err->code;
    }

    int r = template_tags_list(store, build->template_id, "", &all, err);
    if (r > TEMPLATE_TAGS_MAX)
        return fail(err, -EINVAL, "a template has at most %d tags", TEMPLATE_TAGS_MAX);
    return r < 0 ? r : 0;
}

int template_tags_assign(struct store *store, const struct template_build *build,
                         const json_t *tags, struct error *err)
{
    if (store_begin(store, err) < 0)
        return err->code;
    return store_end(store, template_tags_move(store, build, tags, TAGS_REPLACE, err), err);
}

static int remove_each(struct store *store, const char *template_id, const json_t *tags,
                       struct error *err)
{
    for (size_t i = 0; i < json_array_size(tags); i++) {
        const char *tag = json_string_value(json_array_get(tags, i));

        if (slice_is(slice_of(tag), TEMPLATE_DEFAULT_TAG))
            return fail(err, -EINVAL, "the tag '%s' cannot be removed", tag);
        if (touch_holder(store, template_id, tag, err) < 0 ||
            store_run(store, "DELETE FROM template_tags WHERE template_id = $1 AND tag = $2",
                      STORE_ARGS(STORE_TEXT(template_id), STORE_TEXT(tag)), err) < 0)
            return err->code;
    }
    return 0;
}

int template_tags_remove(struct store *store, const char *template_id, const json_t *tags,
                         struct error *err)
{
    if (store_begin(store, err) < 0)
        return err->code;
    return store_end(store, remove_each(store, template_id, tags, err), err);
}

int template_tags_list(struct store *store, const char *template_id, const char *build_id,
                       struct store_rows *ret_rows, struct error *err)
{
    return store_query(store,
                       "SELECT tag, build_id, created_ms FROM template_tags"
                       " WHERE template_id = $1 AND ($2 = '' OR build_id = $2) ORDER BY tag",
                       STORE_ARGS(STORE_TEXT(template_id), STORE_TEXT(build_id)), ret_rows, err);
}
