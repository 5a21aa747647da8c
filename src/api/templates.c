/* Templates and their tags. The routes about builds are in template_builds.c. */
#include <errno.h>
#include <string.h>

#include "api/template_render.h"
#include "builder/builder.h"
#include "sandbox/pause/fork.h"
#include "template/tags.h"

static int find_own(struct api_call *call, const char *reference,
                    struct template_entry *ret_template, struct error *err)
{
    if (strchr(reference, ':'))
        return fail(err, -EINVAL, "this takes a template's name or id, without a tag");
    return template_lookup_own(call->store, &call->team, reference, ret_template, err);
}

static int list(struct api_call *call, int64_t limit, struct error *err)
{
    _auto_free_ struct template_entry *templates = NULL;
    const char *after = "";

    if (json_read_text(call->query, "nextToken", &after, err) < 0 ||
        json_read_int(call->query, "limit", 1, API_PAGE_MAX, &limit, err) < 0)
        return err->code;

    int count = template_list(call->store, call->team.id, false, after, limit + 1, &templates, err);
    call->reply = json_array();
    for (int i = 0; i < count && i < limit; i++) {
        json_t *object = NULL;

        if (render_template(call, &templates[i], &object, err) < 0)
            return err->code;
        json_array_append_new(call->reply, object);
    }
    if (count > limit)
        memcpy(call->next_token, templates[limit - 1].name, sizeof templates->name);
    return count;
}

static int list_v1(struct api_call *call, struct error *err)
{
    return list(call, TEAM_TEMPLATES_MAX, err);
}

static int list_v2(struct api_call *call, struct error *err)
{
    return list(call, API_PAGE_MAX, err);
}

static int list_built_in(struct api_call *call, struct error *err)
{
    call->reply = json_array();
    for (const char *const *name = template_reserved_names; *name; name++) {
        json_t *object = NULL;

        int r = render_built_in(call, *name, &object, err);
        if (r == 0)
            json_array_append_new(call->reply, object);
        else if (r != -ENOENT)
            return r;
    }
    return 0;
}

static int show(struct api_call *call, struct error *err)
{
    const char *reference = call->arguments[0];
    struct template_entry template;

    if (template_name_is_reserved(reference))
        return render_built_in(call, reference, &call->reply, err);
    return template_lookup(call->store, &call->team, reference, &template, err)
               ?: render_template(call, &template, &call->reply, err);
}

static int show_with_builds(struct api_call *call, struct error *err)
{
    if (show(call, err) < 0)
        return err->code;

    json_t *builds = json_array();
    json_object_set_new(call->reply, "builds", builds);
    return render_build_page(call, json_string_value(json_field(call->reply, "templateID")), builds,
                             err);
}

/* Clients build a template unless this finds it, so one that has no finished build is missing. */
static int show_alias(struct api_call *call, struct error *err)
{
    if (show(call, err) < 0)
        return err->code;

    _auto_json_ json_t *shown = take_ptr(&call->reply);
    const char *id = json_string_value(json_field(shown, "templateID"));
    _auto_rows_ struct store_rows tags = {0};
    _auto_template_build_ struct template_build build = {0};
    struct template_entry template;

    int r = 1;
    if (strchr(call->arguments[0], ':'))
        r = template_resolve(call->store, &call->team, call->arguments[0], &template, &build, err)
                ?: 1;
    else if (!template_name_is_reserved(id))
        r = template_tags_list(call->store, id, "", &tags, err);
    if (r <= 0)
        return r ?: fail(err, -ENOENT, "template '%s' has no finished build", call->arguments[0]);

    call->reply = json_pack("{s:s, s:O}", "templateID", id, "public", json_field(shown, "public"));
    return 0;
}

static int update(struct api_call *call, struct error *err)
{
    struct template_entry template;

    if (find_own(call, call->arguments[0], &template, err) < 0 ||
        json_read_bool(call->body, "public", &template.is_public, err) < 0 ||
        template_set_public(call->store, &template, err) < 0)
        return err->code;
    call->reply = json_pack("{s:o}", "names", render_template_names(&template));
    return 0;
}

/* A snapshot's id ends in its tag, and clients delete it by that. */
static int destroy(struct api_call *call, struct error *err)
{
    _auto_template_build_ struct template_build build = {0};
    const char *reference = call->arguments[0];
    struct template_entry template;

    if (template_lookup_own(call->store, &call->team, reference, &template, err) < 0)
        return err->code;
    if (strchr(reference, ':') && !slice_ends_with(slice_of(reference), ":" TEMPLATE_DEFAULT_TAG)) {
        if (template_resolve(call->store, &call->team, reference, &template, &build, err) < 0)
            return err->code;
        if (!*build.snapshot_id)
            return fail(err, -EINVAL, "this deletes all of '%s', so name it without a tag",
                        template.name);
    }
    if (template_delete(call->store, &template, err) < 0)
        return err->code;
    snapshots_sweep(call->sandboxes);
    builder_tidy_soon(call->builder);
    return 0;
}

static int list_tags(struct api_call *call, struct error *err)
{
    _auto_rows_ struct store_rows rows = {0};
    struct template_entry template;

    if (template_lookup(call->store, &call->team, call->arguments[0], &template, err) < 0 ||
        template_tags_list(call->store, template.id, "", &rows, err) < 0)
        return err->code;

    call->reply = json_array();
    for (size_t i = 0; i < rows.count; i++) {
        const struct store_value *row = store_row(&rows, i);

        json_array_append_new(call->reply, json_pack("{s:s, s:s, s:o}", "tag", row[0].bytes.ptr,
                                                     "buildID", row[1].bytes.ptr, "createdAt",
                                                     json_from_time(row[2].number)));
    }
    return 0;
}

static int read_tagging(const json_t *body, const char *key, const char **ret_reference,
                        json_t **ret_tags, struct error *err)
{
    json_t *list = NULL;

    if (json_require(body, key, err) < 0 || json_read_text(body, key, ret_reference, err) < 0 ||
        json_read_text_list(body, "tags", &list, err) < 0)
        return err->code;
    if (json_array_size(list) == 0)
        return fail(err, -EINVAL, "'tags' must name at least one tag");
    return template_tags_parse("", list, ret_tags, err);
}

static int assign_tags(struct api_call *call, struct error *err)
{
    _auto_template_build_ struct template_build build = {0};
    _auto_json_ json_t *tags = NULL;
    struct template_entry template;
    const char *target = "";

    if (read_tagging(call->body, "target", &target, &tags, err) < 0 ||
        template_lookup_own(call->store, &call->team, target, &template, err) < 0 ||
        template_resolve(call->store, &call->team, target, &template, &build, err) < 0 ||
        template_tags_assign(call->store, &build, tags, err) < 0)
        return err->code;
    call->reply = json_pack("{s:s, s:O}", "buildID", build.id, "tags", tags);
    return 0;
}

static int remove_tags(struct api_call *call, struct error *err)
{
    _auto_json_ json_t *tags = NULL;
    struct template_entry template;
    const char *name = "";

    if (read_tagging(call->body, "name", &name, &tags, err) < 0 ||
        find_own(call, name, &template, err) < 0 ||
        template_tags_remove(call->store, template.id, tags, err) < 0)
        return err->code;
    builder_tidy_soon(call->builder);
    return 0;
}

const struct api_route template_routes[] = {
    {"GET", "/templates", 200, list_v1},
    {"GET", "/v2/templates", 200, list_v2},
    {"GET", "/default-templates", 200, list_built_in},
    {"POST", "/templates/tags", 201, assign_tags},
    {"DELETE", "/templates/tags", 204, remove_tags},
    {"GET", "/templates/aliases/{}", 200, show_alias},
    {"GET", "/templates/{}", 200, show_with_builds},
    {"GET", "/v2/templates/{}", 200, show},
    {"PATCH", "/templates/{}", 200, update},
    {"PATCH", "/v2/templates/{}", 200, update},
    {"DELETE", "/templates/{}", 204, destroy},
    {"GET", "/templates/{}/tags", 200, list_tags},
    {0},
};
