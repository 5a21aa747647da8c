#include "builder/recipe.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/random.h"
#include "formats/mcp_recipe.h"
#include "template/description.h"

#define SDK_DEFAULT_IMAGE "e2bdev/base"

static const struct {
    const char *name;
    enum step_type type;
    size_t min_arguments, max_arguments;
} kinds[] = {
    {"RUN", STEP_RUN, 1, 2},
    {"COPY", STEP_COPY, 2, 4},
    {"ADD", STEP_COPY, 2, 4},
    {"ENV", STEP_ENV, 2, RECIPE_ARGUMENTS_MAX},
    {"ARG", STEP_ENV, 2, RECIPE_ARGUMENTS_MAX},
    {"WORKDIR", STEP_WORKDIR, 1, 1},
    {"USER", STEP_USER, 1, 1},
};

/* The images that E2B's documentation builds on, and what stands for each here. */
static const struct {
    const char *image, *template;
} stand_ins[] = {
    {SDK_DEFAULT_IMAGE, TEMPLATE_BASE},
    {"e2bdev/code-interpreter", "code-interpreter-v1"},
};

void recipe_free(struct recipe *recipe)
{
    json_decref(recipe->body);
    free(recipe->steps);
    *recipe = (struct recipe){0};
}

const char *step_argument(const struct step *step, size_t index)
{
    return json_string_value(json_array_get(step->args, index)) ?: "";
}

int upload_check_name(const char *name, struct error *err)
{
    size_t length = strspn(name, RANDOM_ALPHANUMERIC "ABCDEFGHIJKLMNOPQRSTUVWXYZ-_");

    if (length == 0 || length >= UPLOAD_NAME_SIZE || name[length])
        return fail(err, -EINVAL, "the hash of files is 1 to %d letters, digits, '-' or '_'",
                    UPLOAD_NAME_SIZE - 1);
    return 0;
}

/* Leaves NULL for an empty text. */
static int read_text(const json_t *object, const char *key, const char **text, struct error *err)
{
    if (json_read_text(object, key, text, err) < 0)
        return err->code;
    if (*text && strlen(*text) > RECIPE_TEXT_MAX)
        return fail(err, -EINVAL, "'%s' is longer than %zu KiB", key, RECIPE_TEXT_MAX / KIB);
    if (*text && !**text)
        *text = NULL;
    return 0;
}

static int check_arguments(const struct step *step, struct error *err)
{
    size_t count = json_array_size(step->args);
    const char *mode = step_argument(step, 3);

    for (size_t i = 0; i < count; i++) {
        const char *text = step_argument(step, i);

        if (strlen(text) > RECIPE_TEXT_MAX)
            return fail(err, -EINVAL, "an argument is longer than %zu KiB", RECIPE_TEXT_MAX / KIB);
        if (step->type == STEP_ENV && i % 2 == 0 && (!*text || strchr(text, '=') || i + 1 == count))
            return fail(err, -EINVAL, "ENV takes pairs of a name without '=' and a value");
    }
    if (step->type != STEP_RUN && !*step_argument(step, 0))
        return fail(err, -EINVAL, "the first argument of %s is empty", step->type_name);
    if (step->type == STEP_RUN &&
        slice_starts_with(slice_of(step_argument(step, 0)), MCP_GATEWAY_NAME " pull "))
        return fail(err, -EINVAL, MCP_NO_CATALOGUE "; install the server with a command instead");
    if (step->type != STEP_COPY)
        return 0;
    if (strlen(mode) > 5 || mode[strspn(mode, "01234567")])
        return fail(err, -EINVAL, "the mode of COPY is octal, such as 0755");
    return step->upload ? upload_check_name(step->upload, err)
                        : fail(err, -EINVAL, "COPY needs a 'filesHash'");
}

static int parse_step(const json_t *object, struct step *step, struct error *err)
{
    const char *type = "";

    if (json_read_text(object, "type", &type, err) < 0 ||
        json_read_text_list(object, "args", &step->args, err) < 0 ||
        json_read_bool(object, "force", &step->force, err) < 0 ||
        read_text(object, "filesHash", &step->upload, err) < 0)
        return err->code;

    for (size_t i = 0, count = json_array_size(step->args); i < ARRAY_SIZE(kinds); i++) {
        if (strcasecmp(type, kinds[i].name) != 0)
            continue;
        step->type = kinds[i].type;
        step->type_name = kinds[i].name;
        if (count < kinds[i].min_arguments || count > kinds[i].max_arguments)
            return fail(err, -EINVAL, "%s takes %zu to %zu arguments, not %zu", kinds[i].name,
                        kinds[i].min_arguments, kinds[i].max_arguments, count);
        return check_arguments(step, err);
    }
    return fail(err, -EINVAL, "its type is '%.40s', not RUN, COPY, ENV, WORKDIR or USER", type);
}

static int parse_credentials(const json_t *registry, struct recipe *recipe, struct error *err)
{
    struct slice type = json_slice(json_field(registry, "type"));

    if (slice_is(type, "aws"))
        return fail(err, -EINVAL,
                    "AWS access keys are not supported; give the user name 'AWS' and the password "
                    "that `aws ecr get-login-password` prints");

    bool is_google = slice_is(type, "gcp");
    if (!is_google && !slice_is(type, "registry"))
        return fail(err, -EINVAL, "'fromImageRegistry.type' must be 'registry' or 'gcp'");
    /* Google's registries take a service account's key as this user's password. */
    recipe->username = is_google ? "_json_key" : NULL;
    if (read_text(registry, "username", &recipe->username, err) < 0 ||
        read_text(registry, is_google ? "serviceAccountJson" : "password", &recipe->password, err) <
            0)
        return err->code;
    return recipe->username && recipe->password
               ? 0
               : fail(err, -EINVAL, "'fromImageRegistry' lacks a part of its credentials");
}

static const char *stand_in_for(const char *image)
{
    struct slice name = slice_of(image);

    slice_take_prefix(&name, "docker.io/");
    if (slice_ends_with(name, ":latest"))
        name.len -= strlen(":latest");
    for (size_t i = 0; i < ARRAY_SIZE(stand_ins); i++)
        if (slice_is(name, stand_ins[i].image))
            return stand_ins[i].template;
    return NULL;
}

static int parse_base(const json_t *body, struct recipe *recipe, struct error *err)
{
    json_t *registry = NULL;

    if (read_text(body, "fromImage", &recipe->image, err) < 0 ||
        read_text(body, "fromTemplate", &recipe->template, err) < 0 ||
        read_text(body, "fromArchive", &recipe->archive, err) < 0 ||
        read_text(body, "fromArchiveTag", &recipe->archive_tag, err) < 0 ||
        json_read_object(body, "fromImageRegistry", &registry, err) < 0 ||
        (registry && parse_credentials(registry, recipe, err) < 0))
        return err->code;
    if (!!recipe->image + !!recipe->template + !!recipe->archive > 1)
        return fail(err, -EINVAL, "give only one of 'fromImage', 'fromTemplate' and 'fromArchive'");
    if (recipe->archive)
        return upload_check_name(recipe->archive, err);

    if (!recipe->template && (recipe->template = stand_in_for(recipe->image ?: SDK_DEFAULT_IMAGE)))
        recipe->image = NULL;
    return 0;
}

int recipe_parse(json_t *body, struct recipe *recipe, struct error *err)
{
    json_t *steps = NULL;

    recipe->body = json_incref(body);
    if (parse_base(body, recipe, err) < 0 || read_text(body, "startCmd", &recipe->start, err) < 0 ||
        read_text(body, "readyCmd", &recipe->ready, err) < 0 ||
        json_read_bool(body, "force", &recipe->force, err) < 0 ||
        json_read_array(body, "steps", &steps, err) < 0)
        return err->code;
    if (json_array_size(steps) > RECIPE_STEPS_MAX)
        return fail(err, -EINVAL, "a build has at most %d steps", RECIPE_STEPS_MAX);

    recipe->step_count = json_array_size(steps);
    recipe->steps = xcalloc(recipe->step_count, sizeof *recipe->steps);
    for (size_t i = 0; i < recipe->step_count; i++)
        if (parse_step(json_array_get(steps, i), &recipe->steps[i], err) < 0)
            return fail_context(err, "step %zu", i + 1);
    return 0;
}
