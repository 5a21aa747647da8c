#include "job/request.h"

#include <errno.h>
#include <limits.h>
#include <string.h>

#include "base/suggest.h"
#include "sandbox/request.h"

#define DEFAULT_TIMEOUT_S 300
#define DEFAULT_OUTPUT_MB 10240

bool job_name_is_plain(struct slice name)
{
    return name.len > 0 && name.len <= NAME_MAX && !slice_is(name, ".") && !slice_is(name, "..") &&
           !memchr(name.ptr, '/', name.len) && !memchr(name.ptr, '\0', name.len);
}

static int check_path(const char *member, const char *path, struct error *err)
{
    struct slice rest = slice_of(path), name;
    bool plain = rest.len > 0 && !slice_ends_with(rest, "/");

    while (plain && slice_take_field(&rest, '/', &name))
        plain = job_name_is_plain(name);
    if (!plain)
        return fail(err, -EINVAL, "'%s': '%.200s' must be relative, without '.' or '..'", member,
                    path);
    return 0;
}

static bool is_among(struct suggestion *closest, const char *key, const char *const *names)
{
    for (; *names; names++) {
        if (strcmp(key, *names) == 0)
            return true;
        suggestion_consider(closest, *names);
    }
    return false;
}

int job_check_members(json_t *body, const char *noun, const char *const *own, struct error *err)
{
    static const char *const shared[] = {
        "apt",     "pip",       "npm",     "files",       "writable",
        "sandbox", "workspace", "timeout", "maxOutputMB", NULL,
    };
    const char *key;
    json_t *value;

    json_object_foreach (body, key, value) {
        struct suggestion closest = {key};

        if (is_among(&closest, key, own) || is_among(&closest, key, shared))
            continue;
        if (closest.best)
            return fail(err, -EINVAL, "a %s has no '%.64s'; did you mean '%s'?", noun, key,
                        closest.best);
        return fail(err, -EINVAL, "a %s has no '%.64s'", noun, key);
    }
    return 0;
}

static int read_program(const json_t *body, struct job_request *request, struct error *err)
{
    const char *language = NULL;

    if (json_read_slice(body, "code", &request->code, err) < 0 ||
        json_read_text(body, "file", &request->file, err) < 0 ||
        json_read_text(body, "command", &request->command, err) < 0 ||
        json_read_text(body, "language", &language, err) < 0 ||
        json_read_text_list(body, "args", &request->args, err) < 0 ||
        (request->file && check_path("file", request->file, err) < 0))
        return err->code;
    if (!!request->code.ptr + !!request->file + !!request->command != 1)
        return fail(err, -EINVAL, "give exactly one of 'code', 'file' and 'command'");

    request->language = request->command ? job_executable
                        : language       ? job_language_find(language)
                        : request->file  ? job_language_of(request->file) ?: job_executable
                                         : job_python;
    if (!request->language)
        return fail(err, -EINVAL, "'language' must be " JOB_LANGUAGE_NAMES);
    if (json_array_size(request->args) && request->language != job_python &&
        !request->language->script)
        return fail(err, -EINVAL, "%s runs as a cell, which takes no arguments",
                    request->language->name);
    return 0;
}

static int read_inputs(const json_t *body, struct job_request *request, struct error *err)
{
    const char *path;
    json_t *file;

    request->writable = json_field(body, "writable");
    if (!json_is_boolean(request->writable) &&
        json_read_text_list(body, "writable", &request->writable, err) < 0)
        return fail(err, -EINVAL, "'writable' must be true, false or a list of names");
    if (json_read_object(body, "files", &request->files, err) < 0)
        return err->code;

    json_object_foreach (request->files, path, file) {
        if (check_path("files", path, err) < 0)
            return err->code;
        if (json_object_size(file) != 1 ||
            !json_is_string(json_field(file, "text") ?: json_field(file, "base64")))
            return fail(err, -EINVAL, "'files': '%.200s' must have either 'text' or 'base64'",
                        path);
    }
    return 0;
}

static int read_workspace(const json_t *body, struct job_request *request, struct error *err)
{
    if (json_is_false(json_field(body, "workspace"))) {
        request->workspace = NULL;
        return 0;
    }
    if (json_read_text(body, "workspace", &request->workspace, err) < 0)
        return fail(err, -EINVAL, "'workspace' must be a name, or false");
    return 0;
}

int job_request_parse_setting(const json_t *body, const struct team *team, int64_t timeout_s,
                              struct job_request *ret_request, struct error *err)
{
    struct job_request request = {
        .language = job_python,
        .workspace = JOB_DEFAULT_WORKSPACE,
        .timeout_s = timeout_s,
        .max_output_mb = DEFAULT_OUTPUT_MB,
        .returns_outputs = true,
    };

    if (read_inputs(body, &request, err) < 0 || read_workspace(body, &request, err) < 0 ||
        json_read_text_list(body, "apt", &request.apt, err) < 0 ||
        json_read_text_list(body, "pip", &request.pip, err) < 0 ||
        json_read_text_list(body, "npm", &request.npm, err) < 0 ||
        json_read_object(body, "sandbox", &request.sandbox, err) < 0 ||
        sandbox_read_timeout(body, "timeout", team, &request.timeout_s, err) < 0 ||
        json_read_int(body, "maxOutputMB", 1, INT32_MAX, &request.max_output_mb, err) < 0)
        return err->code;
    *ret_request = request;
    return 0;
}

int job_request_parse(json_t *body, const struct team *team, struct job_request *ret_request,
                      struct error *err)
{
    static const char *const members[] = {
        "code",  "file",        "command",       "language", "args",
        "stdin", "keepSandbox", "returnOutputs", NULL,
    };
    struct job_request request;

    if (job_check_members(body, "job", members, err) < 0 ||
        job_request_parse_setting(body, team, DEFAULT_TIMEOUT_S, &request, err) < 0 ||
        read_program(body, &request, err) < 0 ||
        json_read_bool(body, "returnOutputs", &request.returns_outputs, err) < 0 ||
        json_read_bool(body, "stdin", &request.has_stdin, err) < 0 ||
        json_read_bool(body, "keepSandbox", &request.keeps_sandbox, err) < 0)
        return err->code;
    *ret_request = request;
    return 0;
}
