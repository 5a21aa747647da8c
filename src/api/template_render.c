#include "api/template_render.h"

#include <errno.h>
#include <string.h>

#include "api/render.h"
#include "template/description.h"
#include "template/tags.h"

#define NO_BUILD "00000000-0000-0000-0000-000000000000"

static const char *const status_names[] = {"waiting", "building", "ready", "error"};

const char *build_status_name(enum build_status status)
{
    return status_names[status < BUILD_ERROR ? status : BUILD_ERROR];
}

static bool has_name(const struct template_entry *template)
{
    return strcmp(template->name, template->id) != 0;
}

json_t *render_template_names(const struct template_entry *template)
{
    return has_name(template) ? json_pack("[s++]", template->team_name, "/", template->name)
                              : json_array();
}

json_t *render_template_aliases(const struct template_entry *template)
{
    return has_name(template) ? json_pack("[s]", template->name) : json_array();
}

static json_t *render_size(const struct sandbox_size *size)
{
    return json_pack("{s:i, s:i, s:i, s:s}", "cpuCount", size->cpu ?: SANDBOX_DEFAULT_CPU,
                     "memoryMB", size->memory_mb ?: SANDBOX_DEFAULT_MEMORY_MB, "diskSizeMB",
                     size->disk_mb ?: SANDBOX_DEFAULT_DISK_MB, "envdVersion", ENVD_VERSION);
}

json_t *render_build_reason(const struct template_build *build)
{
    return json_pack("{s:o, s:s*}", "message", json_from_bytes(slice_of(build->reason)), "step",
                     *build->step ? build->step : NULL);
}

/* With the tags that point at it, and the reason for an error. */
static int render_build(const struct api_call *call, const struct template_build *build,
                        json_t **ret_object, struct error *err)
{
    _auto_rows_ struct store_rows rows = {0};

    if (template_tags_list(call->store, build->template_id, build->id, &rows, err) < 0)
        return err->code;

    json_t *tags = json_array();
    for (size_t i = 0; i < rows.count; i++)
        json_array_append_new(tags, json_from_bytes(store_row(&rows, i)->bytes));
    json_t *object = *ret_object =
        json_pack("{s:s, s:s, s:s, s:o, s:o, s:o}", "buildID", build->id, "templateID",
                  build->template_id, "status", build_status_name(build->status), "tags", tags,
                  "createdAt", json_from_time(build->created_unix_ms), "updatedAt",
                  json_from_time(build->updated_unix_ms));
    json_object_update_new(object, render_size(&build->size));
    if (build->status == BUILD_BUILDING)
        json_object_set_new(object, "step", json_string(build->step));
    if (build->status >= BUILD_READY)
        json_object_set_new(object, "finishedAt", json_from_time(build->updated_unix_ms));
    if (build->status == BUILD_ERROR)
        json_object_set_new(object, "reason", render_build_reason(build));
    return 0;
}

static json_t *render_entry(const struct template_entry *template,
                            const struct template_build *in_service, enum build_status status)
{
    json_t *object = json_pack(
        "{s:s, s:s, s:s, s:o, s:o, s:b, s:b, s:o, s:o, s:n, s:o, s:I, s:I}", "templateID",
        template->id, "buildID", *in_service->id ? in_service->id : NO_BUILD, "buildStatus",
        build_status_name(status), "names", render_template_names(template), "aliases",
        render_template_aliases(template), "public", template->is_public, "isDefault", false,
        "createdAt", json_from_time(template->created_unix_ms), "updatedAt",
        json_from_time(template->updated_unix_ms), "createdBy", "lastSpawnedAt",
        template->spawn_count ? json_from_time(template->spawned_unix_ms) : json_null(),
        "spawnCount", (json_int_t) template->spawn_count, "buildCount",
        (json_int_t) template->build_count);

    json_object_update_new(object, render_size(&in_service->size));
    return object;
}

int render_template(const struct api_call *call, const struct template_entry *template,
                    json_t **ret_object, struct error *err)
{
    _auto_template_build_ struct template_build build = {0};
    json_t *in_service = NULL;

    int status = template_latest_status(call->store, template->id, err);
    if (status < 0)
        return status;
    int r = template_load_build(call->store, template->id, TEMPLATE_DEFAULT_TAG, &build, err)
                ?: render_build(call, &build, &in_service, err);
    if (r < 0 && r != -ENOENT)
        return r;

    *ret_object = render_entry(template, &build, (enum build_status)status);
    if (in_service)
        json_object_set_new(*ret_object, "defaultBuild", in_service);
    return 0;
}

int render_built_in(const struct api_call *call, const char *name, json_t **ret_object,
                    struct error *err)
{
    _auto_json_ json_t *description = NULL;

    if (!template_name_is_reserved(name))
        return fail(err, -ENOENT, "template '%.200s' not found", name);
    if (description_of_built_in(call->instance, name, &description, err) < 0)
        return err->code;

    *ret_object = render_entry(&(struct template_entry){.is_public = true, .build_count = 1},
                               &(struct template_build){0}, BUILD_READY);
    json_object_update_new(*ret_object,
                           json_pack("{s:s, s:[s], s:[s], s:b}", "templateID", name, "names", name,
                                     "aliases", name, "isDefault", true));
    return 0;
}

static int read_statuses(const json_t *query, unsigned *ret_statuses, struct error *err)
{
    struct slice names = json_slice(json_field(query, "statuses")), name;
    unsigned statuses = 0;

    while (slice_take_field(&names, ',', &name)) {
        size_t i = 0;

        while (i < ARRAY_SIZE(status_names) && !slice_is(name, status_names[i]))
            i++;
        if (i == ARRAY_SIZE(status_names))
            return fail(err, -EINVAL, "'statuses' takes waiting, building, ready and error");
        statuses |= 1U << i;
    }
    *ret_statuses = statuses ?: (1U << ARRAY_SIZE(status_names)) - 1;
    return 0;
}

int render_build_page(struct api_call *call, const char *template_id, json_t *builds,
                      struct error *err)
{
    struct build_filter filter = {call->team.id, template_id, .tags = "", .after_id = ""};
    _auto_free_ struct template_build *list = NULL;
    int64_t limit = API_PAGE_MAX;

    if (read_statuses(call->query, &filter.statuses, err) < 0 ||
        json_read_text(call->query, "tags", &filter.tags, err) < 0 ||
        json_read_text(call->query, "nextToken", &filter.after_id, err) < 0 ||
        json_read_int(call->query, "limit", 1, API_PAGE_MAX, &limit, err) < 0)
        return err->code;

    filter.limit = limit + 1;
    int count = template_list_builds(call->store, &filter, &list, err);
    for (int i = 0; i < count && i < limit; i++) {
        json_t *object = NULL;

        if (render_build(call, &list[i], &object, err) < 0)
            return err->code;
        json_array_append_new(builds, object);
    }
    if (count > limit)
        memcpy(call->next_token, list[limit - 1].id, sizeof list->id);
    return count < 0 ? count : 0;
}
