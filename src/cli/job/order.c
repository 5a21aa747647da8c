#include "cli/job/order.h"

#include <errno.h>
#include <stdlib.h>

#include "cli/client/copy.h"
#include "cli/job/parcel.h"
#include "cli/workspace/volume.h"
#include "http/head.h"
#include "job/request.h"
#include "workspace/workspace.h"

#define FIELD(name) offsetof(struct order_settings, name)

const struct option_spec order_options[] = {
    {OPTION_LIST, FIELD(env), "env", 'e', "NAME[=VALUE]", .help = "Set a variable, or pass it on"},
    {OPTION_LIST, FIELD(inputs), "in", 'i', "PATH",
     .help = "Put a file or folder next to the program, read-only"},
    {OPTION_FLAG, FIELD(writable), "writable",
     .help = "Let the job change its copies of the inputs"},
    {OPTION_PATH, FIELD(out), "out", 'o', "DIR",
     .help = "Copy what the job writes to /out here too"},
    {OPTION_TEXT, FIELD(workspace), "workspace", 'w', "NAME",
     .help = "Show this workspace at /workspace and save /out in it, in place of `default`"},
    {OPTION_FLAG, FIELD(no_workspace), "no-workspace", .help = "Use no workspace"},
    {OPTION_LIST, FIELD(pip), "pip", .placeholder = "PACKAGE", .help = "Install with pip first"},
    {OPTION_LIST, FIELD(npm), "npm", .placeholder = "PACKAGE", .help = "Install with npm first"},
    {OPTION_LIST, FIELD(apt), "apt", .placeholder = "PACKAGE", .help = "Install with apt first"},
    {OPTION_GROUP, FIELD(create), .group = create_options},
    {OPTION_NUMBER, FIELD(max_size_mb), "max-size-mb", .placeholder = "MIB",
     .fallback = COPY_DEFAULT_MAX_MB, .help = "The most that the files which come back may take",
     .min = 1, .max = INT32_MAX},
    {0},
};

int order_set_texts(json_t *request, const char *key, const char *const *items, size_t count,
                    struct error *err)
{
    json_t *array = json_array();

    json_object_set_new(request, key, array);
    for (size_t i = 0; i < count; i++)
        if (json_array_append_new(array, json_string(items[i])) < 0)
            return fail(err, -EINVAL, "arguments must be UTF-8");
    return 0;
}

static int set_packages(json_t *request, const char *manager, const struct option_list *packages,
                        struct error *err)
{
    return packages->count
               ? order_set_texts(request, manager, packages->items, packages->count, err)
               : 0;
}

int order_describe(const struct order_settings *settings, const char *default_template,
                   json_t *request, struct error *err)
{
    const char *template = settings->create.template ?: default_template;
    json_t *env = NULL;

    if (settings->workspace && settings->no_workspace)
        return fail(err, -EINVAL, "give --workspace or --no-workspace, not both");
    if (session_parse_env(&settings->env, &env, err) < 0)
        return err->code;

    if (settings->workspace)
        json_object_set_new(request, "workspace", json_from_bytes(slice_of(settings->workspace)));
    if (settings->no_workspace)
        json_object_set_new(request, "workspace", json_false());
    json_object_set_new(request, "maxOutputMB", json_integer(settings->max_size_mb));
    json_object_set_new(request, "sandbox",
                        json_pack("{s:o*, s:o, s:o}", "templateID",
                                  template ? json_from_bytes(slice_of(template)) : NULL, "envVars",
                                  env, "metadata", session_metadata(&settings->create)));
    return set_packages(request, "apt", &settings->apt, err)
               ?: set_packages(request, "pip", &settings->pip, err)
               ?: set_packages(request, "npm", &settings->npm, err);
}

int order_key_header(char **ret_header, struct error *err)
{
    const char *key = getenv(WORKSPACE_KEY_VARIABLE);

    if (key && !http_is_field_value(slice_of(key)))
        return fail(err, -EINVAL, WORKSPACE_KEY_VARIABLE " holds a line break or the like");
    *ret_header = key ? xasprintf(WORKSPACE_KEY_HEADER ": %s", key) : NULL;
    return 0;
}

int order_submit(struct remote *remote, struct remote_call call, const json_t *request,
                 const char *const *paths, struct error *err)
{
    _auto_free_ char *key_header = NULL;
    struct parcel parcel = {0};

    if (order_key_header(&key_header, err) < 0)
        return err->code;
    call.headers[0] = *paths ? "Content-Type: " JOB_WITH_ARCHIVE : "Content-Type: application/json";
    call.headers[1] = key_header;
    if (!*paths) {
        _auto_free_ char *text = json_to_text(request);
        call.body = slice_of(text);
        return remote_perform(remote, &call, err);
    }

    if (parcel_open(&parcel, request, paths, err) < 0)
        return err->code;
    call.upload = parcel.body;
    int r = remote_perform(remote, &call, err);
    return parcel_close(&parcel, err) ?: r;
}
