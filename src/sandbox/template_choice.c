#include "sandbox/template_choice.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "formats/mcp_recipe.h"

void template_choice_free(struct template_choice *choice)
{
    json_decref(take_ptr(&choice->description));
}

/* A template of another team's may be larger than this one is allowed. */
static void take_size(const struct sandbox_request *request, struct sandbox_size built,
                      struct sandbox_size *size)
{
    const struct team_limits *limits = &request->team->limits;
    const json_t *body = request->body, *metadata = request->metadata;

    if (built.cpu && !json_field(body, "cpuCount") && !json_field(metadata, "areia.cpu"))
        size->cpu = (uint32_t)MIN(built.cpu, limits->cpu);
    if (built.memory_mb && !json_field(body, "memoryMB") &&
        !json_field(metadata, "areia.memory_mb"))
        size->memory_mb = (uint32_t)MIN(built.memory_mb, limits->memory_mb);
    if (built.disk_mb && !json_field(metadata, "areia.disk_mb"))
        size->disk_mb = (uint32_t)MIN(built.disk_mb, limits->disk_mb);
}

static int choose_build(struct store *store, const struct instance *instance,
                        const struct sandbox_request *request, struct record *record,
                        struct template_choice *choice, struct error *err)
{
    const char *reference = json_string_value(json_field(request->body, "templateID"));
    _auto_template_build_ struct template_build build = {0};
    struct template_entry template;

    if (template_resolve(store, request->team, reference, &template, &build, err) < 0 ||
        template_count_spawn(store, template.id, err) < 0)
        return err->code;

    memcpy(choice->snapshot_id, build.snapshot_id, sizeof build.snapshot_id);
    memcpy(record->spec.template_name, build.root, sizeof build.root);
    memcpy(record->origin.template_id, template.id, sizeof template.id);
    memcpy(record->origin.alias, template.name, sizeof template.name);
    take_size(request, build.size, &record->spec.size);
    return build.content
               ? description_of_content(instance, build.content, &choice->description, err)
               : description_of_root(store, instance, build.root, &choice->description, err);
}

int template_choose(struct store *store, const struct instance *instance,
                    const struct sandbox_request *request, struct record *record,
                    struct template_choice *choice, struct error *err)
{
    const char *name = request->spec.template_name;

    if (request->unfinished)
        return description_of_content(instance, request->unfinished, &choice->description, err);

    /* An operator's recipe of the same name comes before a team's template. */
    int r = *name ? description_of_built_in(instance, name, &choice->description, err) : -ENOENT;
    if (r != -ENOENT || template_name_is_reserved(name))
        return r;

    r = choose_build(store, instance, request, record, choice, err);
    if (r != -ENOENT || strcmp(name, MCP_GATEWAY_NAME) != 0)
        return r;
    /* The gateway is in every sandbox, so a team needs no template of that name. */
    slice_copy(SLICE(TEMPLATE_BASE), record->spec.template_name, sizeof record->spec.template_name);
    return description_of_built_in(instance, TEMPLATE_BASE, &choice->description, err);
}
