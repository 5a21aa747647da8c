/* The five kinds of step. Those that touch files leave that to guest/templates/steps. */
#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "builder/build.h"
#include "builder/expand.h"
#include "builder/upload.h"

#define DEFAULT_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
#define BUILD_ENV_MAX (512 * KIB)

static const char *text_of(const struct build *build, const char *key)
{
    return json_string_value(json_field(build->row.content, key));
}

/* A guess, which only a home in an unusual place proves wrong. */
static char *home_of(const struct build *build)
{
    const char *user = text_of(build, "user");

    return strcmp(user, "root") == 0 ? xstrdup("/root") : xasprintf("/home/%s", user);
}

static json_t *variables_of(const struct build *build)
{
    _auto_free_ char *home = home_of(build);
    json_t *variables = json_pack("{s:s, s:s}", "PATH", DEFAULT_PATH, "HOME", home);

    json_object_update(variables, json_field(build->row.content, "env"));
    json_object_update(variables, json_field(build->row.content, "buildEnv"));
    return variables;
}

static int expand_argument(const struct build *build, const struct step *step, size_t index,
                           char **ret_text, struct error *err)
{
    _auto_json_ json_t *variables = variables_of(build);

    return expand_variables(step_argument(step, index), variables, ret_text, err);
}

/* An argument as an absolute path. */
static int expand_path(const struct build *build, const struct step *step, size_t index,
                       char **ret_path, struct error *err)
{
    _auto_free_ char *path = NULL, *home = home_of(build);

    if (expand_argument(build, step, index, &path, err) < 0)
        return err->code;
    if (path[0] == '/')
        *ret_path = take_ptr(&path);
    else if (path[0] == '~' && (path[1] == '/' || !path[1]))
        *ret_path = xasprintf("%s%s", home, path + 1);
    else
        *ret_path = xasprintf("%s/%s", text_of(build, "workdir") ?: home, path);
    return 0;
}

static json_t *identity_of(const struct action *action, const char *upload)
{
    json_t *identity = json_pack("[s?, s?]", action->user, upload);

    for (const char *const *word = action->argv; *word; word++)
        json_array_append_new(identity, json_string(*word));
    return identity;
}

static int apply(struct build *build, const struct action *action, struct error *err)
{
    _auto_json_ json_t *identity = identity_of(action, NULL);

    return build_recall(build, identity, action->result, err)
               ?: build_perform(build, identity, action, err);
}

static int run(struct build *build, const struct step *step, struct error *err)
{
    const char *user = step_argument(step, 1);
    const struct action action = {ARGV("/bin/sh", STEP_SCRIPT("run.sh"), step_argument(step, 0)),
                                  *user ? user : NULL, .has_build_env = true};

    return apply(build, &action, err);
}

static int send_and_copy(struct build *build, const json_t *identity, struct action action,
                         const char *upload, struct error *err)
{
    _auto_close_ int fd = -1;
    struct stat file;

    if (upload_open(build->builder->setup.instance, build->team.id, upload, &fd, err) < 0)
        return err->code;
    if (fstat(fd, &file) < 0)
        return fail_errno(err, "read the upload");

    /* An upload is replaced by renaming, so this one cannot shrink. */
    void *bytes = mmap(NULL, (size_t)file.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (bytes == MAP_FAILED)
        return fail_errno(err, "read the upload");
    action.input = (struct slice){bytes, (size_t)file.st_size};
    int r = build_perform(build, identity, &action, err);
    munmap(bytes, action.input.len);
    return r;
}

static int copy(struct build *build, const struct step *step, struct error *err)
{
    _auto_free_ char *target = NULL, *owner = NULL;

    if (expand_path(build, step, 1, &target, err) < 0 ||
        expand_argument(build, step, 2, &owner, err) < 0)
        return err->code;

    const struct action action = {
        ARGV("/bin/sh", STEP_SCRIPT("copy.sh"), step_argument(step, 0), target,
             *owner ? owner : text_of(build, "user"), step_argument(step, 3)),
        "root",
    };
    _auto_json_ json_t *identity = identity_of(&action, step->upload);
    return build_recall(build, identity, NULL, err)
               ?: send_and_copy(build, identity, action, step->upload, err);
}

/* As in a Dockerfile, the values see the variables as they were before the step. */
static int set_variables(struct build *build, const struct step *step, struct error *err)
{
    _auto_json_ json_t *before = variables_of(build);
    json_t *variables = json_field(build->row.content, "buildEnv");
    size_t size = json_dumpb(variables, NULL, 0, JSON_COMPACT);

    for (size_t i = 0; i < json_array_size(step->args); i += 2) {
        const char *name = step_argument(step, i);
        _auto_free_ char *value = NULL;

        if (expand_variables(step_argument(step, i + 1), before, &value, err) < 0)
            return fail_context(err, "%.100s", name);
        size += strlen(name) + strlen(value);
        if (size > BUILD_ENV_MAX)
            return fail(err, -EINVAL, "the variables are larger than %zu KiB", BUILD_ENV_MAX / KIB);
        json_object_set_new(variables, name, json_string(value));
    }
    return 0;
}

/* Both scripts print the value as they settled it. */
static int settle(struct build *build, const char *key, const char *const *argv, struct error *err)
{
    _auto_buffer_ struct buffer result = BUFFER(STEP_RESULT_MAX);

    if (apply(build, &(struct action){argv, "root", .result = &result}, err) < 0)
        return err->code;
    json_object_set_new(build->row.content, key, json_from_bytes(slice_of(buffer_text(&result))));
    return 0;
}

static int set_workdir(struct build *build, const struct step *step, struct error *err)
{
    _auto_free_ char *path = NULL;

    if (expand_path(build, step, 0, &path, err) < 0)
        return err->code;
    if (strcmp(path, "/") == 0)
        return json_object_set_new(build->row.content, "workdir", json_string(path));
    return settle(build, "workdir",
                  ARGV("/bin/sh", STEP_SCRIPT("workdir.sh"), path, text_of(build, "user")), err);
}

static int set_user(struct build *build, const struct step *step, struct error *err)
{
    _auto_free_ char *user = NULL;

    if (expand_argument(build, step, 0, &user, err) < 0)
        return err->code;
    /* Every template has these two. */
    if (strcmp(user, "root") == 0 || strcmp(user, "user") == 0)
        return json_object_set_new(build->row.content, "user", json_string(user));
    return settle(build, "user", ARGV("/bin/sh", STEP_SCRIPT("user.sh"), user), err);
}

int build_take_step(struct build *build, const struct step *step, struct error *err)
{
    static int (*const takers[])(struct build *, const struct step *, struct error *) = {
        [STEP_RUN] = run,           [STEP_COPY] = copy,
        [STEP_ENV] = set_variables, [STEP_WORKDIR] = set_workdir,
        [STEP_USER] = set_user,
    };

    return takers[step->type](build, step, err);
}
