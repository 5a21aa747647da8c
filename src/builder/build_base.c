/* What a build starts from: a template, or an image that is first made fit for sandboxes. */
#include <errno.h>
#include <string.h>

#include "base/fd.h"
#include "builder/build.h"
#include "builder/upload.h"
#include "formats/mcp_recipe.h"
#include "template/description.h"

#define HOST_SETTINGS_MAX (4 * MIB)
#define SYSTEM_BUNDLE "/etc/ssl/certs/ca-certificates.crt"

static void take_members(struct build *build, const json_t *source)
{
    static const char *const keys[] = {"user",     "workdir",  "env",
                                       "buildEnv", "startCmd", "readyCmd"};

    for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
        if (json_field(source, keys[i]))
            json_object_set_new(build->row.content, keys[i],
                                json_deep_copy(json_field(source, keys[i])));
}

static int from_built_in(struct build *build, const char *name, struct error *err)
{
    const struct instance *instance = build->builder->setup.instance;
    _auto_json_ json_t *description = NULL;
    char pin[TEMPLATE_PIN_SIZE];

    if (description_of_built_in(instance, name, &description, err) < 0 ||
        supervisor_template_pin(instance, name, pin, err) < 0)
        return err->code;
    slice_copy(slice_of(name), build->stack.parent, sizeof build->stack.parent);
    take_members(build, description);
    build_extend_digest(build, pin);
    return 0;
}

static int from_template(struct build *build, const char *reference, struct error *err)
{
    _auto_template_build_ struct template_build parent = {0};
    struct template_reference parsed;
    struct template_entry template;

    if (template_reference_parse(reference, &parsed, err) < 0)
        return err->code;
    if (!*parsed.team && template_name_is_reserved(parsed.name) &&
        (!*parsed.tag || strcmp(parsed.tag, TEMPLATE_DEFAULT_TAG) == 0))
        return from_built_in(build, parsed.name, err);

    int r = template_resolve(build->builder->setup.store, &build->team, reference, &template,
                             &parent, err);
    if (r == -ENOENT && strcmp(reference, MCP_GATEWAY_NAME) == 0)
        return from_built_in(build, TEMPLATE_BASE, err);
    if (r < 0)
        return r;
    if (*parent.snapshot_id)
        return fail(err, -EINVAL, "it is a snapshot, which cannot be built on");
    memcpy(build->stack.parent, parent.root, sizeof parent.root);
    take_members(build, parent.content);
    build_extend_digest(build,
                        json_string_value(json_field(parent.content, "digest")) ?: parent.id);
    return 0;
}

static void log_progress(void *context, const char *line)
{
    build_log_line(&((struct build *)context)->log, BUILD_LEVEL_INFO, "%s", line);
}

static bool is_cancelled(void *context)
{
    struct error err;

    return build_check_in(context, &err) == -ECANCELED;
}

static int fetch_image(struct build *build, struct image *ret_image, struct error *err)
{
    const struct builder_setup *setup = &build->builder->setup;
    const struct recipe *recipe = &build->recipe;
    const struct image_job job = {
        .instance = setup->instance,
        .settings = &setup->settings.images,
        .allow_private = setup->settings.allow_private,
        .upstream_proxy = setup->settings.upstream_proxy,
        .no_proxy = setup->settings.no_proxy,
        .claim = build->claim,
        .only_named_registries = strcmp(build->team.limits.network, "open") != 0,
        .username = recipe->username,
        .password = recipe->password,
        .log = log_progress,
        .cancelled = is_cancelled,
        .context = build,
    };
    _auto_close_ int fd = -1;

    if (recipe->image)
        return image_pull(&job, recipe->image, ret_image, err);
    if (upload_open(setup->instance, build->team.id, recipe->archive, &fd, err) < 0)
        return err->code;
    upload_remove(setup->instance, build->team.id, recipe->archive);
    return image_import(&job, fd, recipe->archive_tag, ret_image, err);
}

/* The host's mirrors and authorities are read from a sandbox of `base`, which has them. They are
 * not kept for other builds, because the team can reach into that sandbox. */
static int adapt_afresh(struct build *build, const json_t *identity, struct action action,
                        struct error *err)
{
    _auto_buffer_ struct buffer settings = BUFFER(HOST_SETTINGS_MAX);
    const struct action export = {ARGV("/bin/sh", STEP_SCRIPT("host-settings.sh")), "root",
                                  .result = &settings, .template = TEMPLATE_BASE};

    if (build_perform(build, NULL, &export, err) < 0)
        return fail_context(err, "read the host's mirrors and authorities");

    action.input = buffer_slice(&settings);
    int r = build_perform(build, identity, &action, err);
    if (r == -EREMOTEIO)
        return fail_context(err, "the image needs a /bin/sh that runs on this machine");
    return r;
}

static int adapt(struct build *build, const struct image *image, struct error *err)
{
    const struct instance *instance = build->builder->setup.instance;
    _auto_buffer_ struct buffer user = BUFFER(STEP_RESULT_MAX);
    _auto_json_ json_t *base = NULL;
    json_t *content = build->row.content;
    char pin[TEMPLATE_PIN_SIZE];

    if (description_of_built_in(instance, TEMPLATE_BASE, &base, err) < 0 ||
        supervisor_template_pin(instance, TEMPLATE_BASE, pin, err) < 0)
        return err->code;

    const struct action action = {
        ARGV("/bin/sh", STEP_SCRIPT("adapt.sh"), image->user, image->workdir), "root",
        .result = &user};
    _auto_json_ json_t *identity =
        json_pack("[s, s, O, o, o]", "adapt", pin, base, json_from_bytes(slice_of(image->user)),
                  json_from_bytes(slice_of(image->workdir)));
    if ((build_recall(build, identity, &user, err) ?: adapt_afresh(build, identity, action, err)) <
        0)
        return err->code;

    json_t *env = json_deep_copy(json_field(base, "env")) ?: json_object();
    json_object_set_new(env, "NODE_EXTRA_CA_CERTS", json_string(SYSTEM_BUNDLE));
    json_object_update(env, image->env);
    json_object_set_new(content, "env", env);
    json_object_set_new(content, "user", json_from_bytes(slice_of(buffer_text(&user))));
    if (*image->workdir)
        json_object_set_new(content, "workdir", json_from_bytes(slice_of(image->workdir)));
    return 0;
}

static int from_image(struct build *build, struct error *err)
{
    _auto_image_ struct image image = {0};

    if (fetch_image(build, &image, err) < 0)
        return err->code;
    for (size_t i = 0; i < image.layer_count; i++)
        if (build_add_layer(build, &image.layers[i], err) < 0)
            return err->code;
    return adapt(build, &image, err);
}

int build_take_base(struct build *build, struct error *err)
{
    json_object_update_new(build->row.content,
                           json_pack("{s:i, s:s, s:{}, s:{}}", "version", DESCRIPTION_VERSION,
                                     "user", "root", "env", "buildEnv"));
    return build->recipe.template ? from_template(build, build->recipe.template, err)
                                  : from_image(build, err);
}
