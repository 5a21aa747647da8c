/* `areia template`. Building a built-in template and trusting a build need the server's root; the
 * rest are a client's. */
#include <errno.h>
#include <stdlib.h>

#include "cli/admin.h"
#include "cli/client/output.h"
#include "cli/client/remote.h"
#include "cli/command.h"
#include "cli/template/remote_build.h"
#include "store/audit.h"
#include "supervisor/payload.h"
#include "supervisor_client/layers.h"

#define PASSWORD_VARIABLE "AREIA_REGISTRY_PASSWORD"

struct template_settings {
    struct instance_settings instance;
    struct remote_build_settings build;
    const char *cache, *image, *template, *registry_user, *tag, *preload;
    bool json, revoke;
};

#define SETTING(field) offsetof(struct template_settings, field)

static int build_built_in(const struct template_settings *settings, const char *name,
                          struct error *err)
{
    struct instance instance;

    if (instance_open(&settings->instance, true, &instance, err) < 0 ||
        payload_unpack(&instance, err) < 0)
        return err->code;
    if (payload_build_templates(&instance, settings->cache, name, err) < 0)
        return fail_context(
            err, "with no --from, --from-template or --run, '%s' is taken for a built-in template",
            name);
    printf("Template %s is ready.\n", name);
    return 0;
}

static int run_build(const void *options, char **args, struct error *err)
{
    const struct template_settings *settings = options;
    const struct remote_build_settings *build = &settings->build;
    const char *password = getenv(PASSWORD_VARIABLE);

    if (!settings->image && !settings->template && !build->commands.count && !build->start &&
        !build->ready && !build->cpu && !build->memory_mb)
        return build_built_in(settings, args[0], err);
    if (settings->image && settings->template)
        return fail(err, -EINVAL, "give either --from or --from-template");
    if (settings->registry_user && !password)
        return fail(err, -EINVAL, "--registry-user takes its password from " PASSWORD_VARIABLE);

    _auto_json_ json_t *recipe =
        json_pack("{s:s*, s:s*}", "fromImage", settings->image, "fromTemplate", settings->template);
    if (settings->registry_user)
        json_object_set_new(recipe, "fromImageRegistry",
                            json_pack("{s:s, s:s, s:s}", "type", "registry", "username",
                                      settings->registry_user, "password", password));
    return recipe ? remote_build(args[0], build, recipe, NULL, err)
                  : fail(err, -EINVAL, "the name of the base is not UTF-8");
}

static int run_import(const void *options, char **args, struct error *err)
{
    const struct template_settings *settings = options;
    _auto_json_ json_t *recipe =
        json_pack("{s:o}", "fromArchiveTag", json_from_bytes(slice_of(settings->tag)));

    return remote_build(args[0], &settings->build, recipe, args[1], err);
}

/* E2B's list of templates leaves them out. */
static int add_snapshots(struct remote *remote, json_t *rows, struct error *err)
{
    _auto_json_ json_t *snapshots = NULL;

    if (remote_list(remote, "/snapshots?limit=100", &snapshots, err) < 0)
        return err->code;
    for (size_t i = 0; i < json_array_size(snapshots); i++)
        json_array_append_new(
            rows, json_pack("{s:O*, s:s, s:s, s:s}", "name",
                            json_field(json_array_get(snapshots, i), "snapshotID"), "build",
                            "snapshot", "buildStatus", "ready", "shared", "no"));
    return 0;
}

static int run_list(const void *options, char **args, struct error *err)
{
    static const struct column columns[] = {
        {"NAME", "name"},    {"ID", "templateID"}, {"BUILD", "build"},   {"STATUS", "buildStatus"},
        {"CPU", "cpuCount"}, {"MIB", "memoryMB"},  {"SHARED", "shared"}, {0},
    };
    const struct template_settings *settings = options;
    _auto_remote_ struct remote remote = {0};
    _auto_json_ json_t *templates = NULL, *own = NULL;

    (void)args;
    if (remote_open(&remote, err) < 0 ||
        remote_json(&remote, (struct remote_call){"GET", "/default-templates"}, NULL, &templates,
                    err) < 0 ||
        remote_list(&remote, "/v2/templates?limit=100", &own, err) < 0)
        return err->code;
    json_array_extend(templates, own);
    if (settings->json)
        return output_json(take_ptr(&templates), err);

    for (size_t i = 0; i < json_array_size(templates); i++) {
        json_t *template = json_array_get(templates, i);
        bool is_built_in = json_is_true(json_field(template, "isDefault"));

        json_object_update_new(
            template,
            json_pack("{s:O*, s:o, s:s}", "name",
                      json_array_get(json_field(template, "aliases"), 0), "build",
                      json_incref(json_field(json_field(template, "defaultBuild"), "buildID"))
                          ?: json_string(is_built_in ? "built in" : "-"),
                      "shared", json_is_true(json_field(template, "public")) ? "yes" : "no"));
    }
    if (add_snapshots(&remote, templates, err) < 0)
        return err->code;
    output_table(columns, templates);
    return 0;
}

static int run_remove(const void *options, char **args, struct error *err)
{
    _auto_remote_ struct remote remote = {0};

    (void)options;
    if (remote_open(&remote, err) < 0)
        return err->code;
    for (; *args; args++) {
        _auto_free_ char *path = remote_path("/templates/", *args, "");

        if (remote_json(&remote, (struct remote_call){"DELETE", path}, NULL, NULL, err) < 0)
            return err->code;
    }
    return 0;
}

static int run_trust(const void *options, char **args, struct error *err)
{
    const struct template_settings *settings = options;
    struct instance instance;

    if (instance_open(&settings->instance, false, &instance, err) < 0)
        return err->code;
    int r = supervisor_template_trust(&instance, args[0],
                                      settings->revoke ? NULL : settings->preload ?: "", err);
    if (r == -ENOENT)
        return fail(err, r, "there is no build '%s'; `areia template ls` shows their ids", args[0]);
    if (r < 0)
        return r;

    /* Last, because opening the store gives up root. */
    const struct audit_event event = {
        NULL, settings->revoke ? "template.distrust" : "template.trust", args[0]};
    _auto_store_ struct store *store = NULL;
    if (admin_open_store(&instance, &store, err) < 0 || store_begin(store, err) < 0)
        return err->code;
    return store_end(store, audit_add(store, event, err), err) < 0 ? err->code : 0;
}

const struct command template_commands[] = {
    {
        .name = "template build",
        .arguments = "NAME[:TAG]",
        .summary = "Build a template of the team's, or a built-in one",
        .details =
            "With a base, a step, a start command or a size, the server builds a template for\n"
            "the team. For files and Dockerfiles, use E2B's SDKs or its CLI.\n\n"
            "With none of these, NAME is a built-in template, which root builds unless the\n"
            "cache has it. `areia serve` builds base and code-interpreter-v1 by itself.\n"
            "code-interpreter-full adds R, Java and the rest of E2B's Python packages.\n"
            "A server that is running on the same data folder can use it at once.",
        .min_arguments = 1,
        .max_arguments = 1,
        .options =
            (const struct option_spec[]){
                {OPTION_TEXT, SETTING(image), "from", .placeholder = "IMAGE",
                 .help = "Start from this image in a registry"},
                {OPTION_TEXT, SETTING(template), "from-template", .placeholder = "NAME",
                 .help = "Start from this template (default: base)"},
                {OPTION_TEXT, SETTING(registry_user), "registry-user", .placeholder = "NAME",
                 .help = "Log in to the registry, with the password in " PASSWORD_VARIABLE},
                {OPTION_GROUP, SETTING(build), .group = remote_build_options},
                {OPTION_GROUP, SETTING(instance), .group = instance_options},
                {OPTION_PATH, SETTING(cache), "cache", .placeholder = "DIR",
                 .fallback = DEFAULT_CACHE, .help = "Where built-in templates are kept"},
                {0},
            },
        .settings_size = sizeof(struct template_settings),
        .run = run_build,
    },
    {
        .name = "template import",
        .arguments = "NAME[:TAG] ARCHIVE",
        .summary = "Make a template from an OCI or `docker save` archive",
        .min_arguments = 2,
        .max_arguments = 2,
        .options =
            (const struct option_spec[]){
                {OPTION_TEXT, SETTING(tag), "image", .placeholder = "TAG",
                 .help = "Which of the archive's images, if it has several"},
                {OPTION_GROUP, SETTING(build), .group = remote_build_options},
                {0},
            },
        .settings_size = sizeof(struct template_settings),
        .run = run_import,
    },
    {
        .name = "template ls",
        .summary = "List the built-in templates, the team's, and its snapshots",
        .options =
            (const struct option_spec[]){
                {OPTION_FLAG, SETTING(json), "json", .help = "Print JSON"},
                {0},
            },
        .settings_size = sizeof(struct template_settings),
        .run = run_list,
    },
    {
        .name = "template rm",
        .arguments = "NAME...",
        .summary = "Delete templates, with all their builds",
        .min_arguments = 1,
        .max_arguments = SIZE_MAX,
        .settings_size = sizeof(struct template_settings),
        .run = run_remove,
    },
    {
        .name = "template trust",
        .arguments = "BUILD-ID",
        .summary = "Give one build a warm Python interpreter",
        .details =
            "The build's Python then runs outside any sandbox, and can enter those of this\n"
            "build. Trust only what you would install on the host. A rebuild is a new build,\n"
            "which is not trusted.",
        .min_arguments = 1,
        .max_arguments = 1,
        .options =
            (const struct option_spec[]){
                {OPTION_TEXT, SETTING(preload), "preload", .placeholder = "A,B.C",
                 .help = "Modules to import beside numpy, pandas and matplotlib"},
                {OPTION_FLAG, SETTING(revoke), "revoke", .help = "Take the trust back"},
                {OPTION_GROUP, SETTING(instance), .group = instance_options},
                {0},
            },
        .settings_size = sizeof(struct template_settings),
        .run = run_trust,
    },
    {0},
};
