/* `areia run`: describes a job to the server, which runs it, and follows its events. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/file.h"
#include "cli/client/copy.h"
#include "cli/client/session.h"
#include "cli/command.h"
#include "cli/job/parcel.h"
#include "cli/job/watcher.h"
#include "cli/workspace/volume.h"
#include "http/head.h"
#include "job/events.h"

/* A larger program travels with the inputs, and not in the request. */
#define SOURCE_MAX (JOB_REQUEST_MAX / 2)

struct run_settings {
    struct create_settings create;
    const char *code, *language, *images, *out, *workspace;
    struct option_list env, apt, pip, npm, inputs, uploads, downloads;
    int64_t timeout_s, max_size_mb;
    bool json, writable, no_workspace;
};

struct run {
    const struct run_settings *settings;
    const struct job_language *language;
    const char *file; /* NULL if the code came another way */
    struct buffer source;
    bool source_is_cut;
    json_t *request;
    const char *paths[2 * OPTION_LIST_MAX + 2]; /* all that goes in the archive */
};

/* Consumes the argument that names the file, if there is one. */
static int read_source(struct run *run, char ***args, struct error *err)
{
    if (run->settings->code)
        return buffer_append(&run->source, slice_of(run->settings->code));

    const char *file = *(*args)++;
    if (!file)
        return fail(err, -EINVAL, "give a FILE to run, or -c CODE");
    if (strcmp(file, "-") == 0) {
        int r = fd_read_all(STDIN_FILENO, &run->source, NO_DEADLINE);
        return r < 0 ? fail_code(err, r, "read the code") : 0;
    }
    run->file = file;
    int r = file_read(AT_FDCWD, file, &run->source, err);
    run->source_is_cut = r == -EFBIG;
    return run->source_is_cut ? 0 : r;
}

static int choose_language(struct run *run, struct error *err)
{
    struct slice source = buffer_slice(&run->source);
    const char *named = run->settings->language;

    run->language = named ? job_language_find(named) : job_language_of(run->file ?: "");
    if (!run->language && !named) {
        if (slice_starts_with(source, "#!") || slice_starts_with(source, "\177ELF"))
            run->language = job_executable;
        else if (!run->file)
            run->language = job_python;
    }
    if (!run->language)
        return fail(err, -EINVAL, "%s '%s'; --language takes " JOB_LANGUAGE_NAMES,
                    named ? "unknown language" : "cannot tell the language of", named ?: run->file);
    return 0;
}

static int set_texts(json_t *request, const char *key, const char *const *items, size_t count,
                     struct error *err)
{
    json_t *array = json_array();

    json_object_set_new(request, key, array);
    for (size_t i = 0; i < count; i++)
        if (json_array_append_new(array, json_string(items[i])) < 0)
            return fail(err, -EINVAL, "arguments must be UTF-8");
    return 0;
}

static int describe_program(const struct run *run, char **args, struct error *err)
{
    struct slice source = buffer_slice(&run->source);
    _auto_free_ char *name =
        run->file ? tree_name_of(run->file) : xasprintf("main.%s", run->language->extensions[0]);
    size_t count = 0;

    if (!run->file && !run->language->script) {
        if (json_object_set_new(run->request, "code", json_stringn(source.ptr ?: "", source.len)) <
            0)
            return fail(err, -EINVAL, "the code must be UTF-8");
    } else if (json_object_set_new(run->request, "file", json_string(name)) < 0) {
        return fail(err, -EINVAL, "the program's name must be UTF-8");
    } else if (!run->source_is_cut) {
        json_object_set_new(run->request, "files",
                            json_pack("{s:{s:o}}", name, "base64", job_base64(source)));
    }
    while (args[count])
        count++;
    return set_texts(run->request, "args", (const char *const *)args, count, err);
}

static void describe_inputs(struct run *run)
{
    const struct run_settings *settings = run->settings;
    bool all_writable = settings->writable || settings->inputs.count == 0;
    json_t *writable = all_writable ? json_true() : json_array();
    const char **next = run->paths;

    for (size_t i = 0; i < settings->inputs.count; i++)
        *next++ = settings->inputs.items[i];
    for (size_t i = 0; i < settings->uploads.count; i++) {
        *next++ = settings->uploads.items[i];
        if (!all_writable)
            parcel_list_names(settings->uploads.items[i], writable);
    }
    *next = run->source_is_cut ? run->file : NULL;
    json_object_set_new(run->request, "writable", writable);
}

static int describe_job(struct run *run, char **args, struct error *err)
{
    const struct run_settings *settings = run->settings;
    json_t *env = NULL;

    if (settings->workspace && settings->no_workspace)
        return fail(err, -EINVAL, "give --workspace or --no-workspace, not both");
    if (read_source(run, &args, err) < 0 || choose_language(run, err) < 0 ||
        session_parse_env(&settings->env, &env, err) < 0)
        return err->code;

    const char *template = settings->create.template ?: run->language->template;
    json_t *workspace =
        settings->no_workspace
            ? json_false()
            : json_from_bytes(slice_of(settings->workspace ?: JOB_DEFAULT_WORKSPACE));
    run->request = json_pack(
        "{s:s, s:o, s:I, s:I, s:b, s:b, s:b, s:{s:o, s:o, s:o}}", "language", run->language->name,
        "workspace", workspace, "timeout", (json_int_t)settings->timeout_s, "maxOutputMB",
        (json_int_t)settings->max_size_mb, "returnOutputs", settings->out != NULL, "stdin", true,
        "keepSandbox", settings->downloads.count > 0, "sandbox", "templateID",
        json_from_bytes(slice_of(template)), "envVars", env, "metadata",
        session_metadata(&settings->create));

    describe_inputs(run);
    if (set_texts(run->request, "apt", settings->apt.items, settings->apt.count, err) < 0 ||
        set_texts(run->request, "pip", settings->pip.items, settings->pip.count, err) < 0 ||
        set_texts(run->request, "npm", settings->npm.items, settings->npm.count, err) < 0)
        return err->code;
    return describe_program(run, args, err);
}

static int submit(const struct run *run, struct watcher *watcher, struct error *err)
{
    const char *key = getenv(WORKSPACE_KEY_VARIABLE);
    if (key && !http_is_field_value(slice_of(key)))
        return fail(err, -EINVAL, WORKSPACE_KEY_VARIABLE " holds a line break or the like");

    _auto_free_ char *key_header = key ? xasprintf(WORKSPACE_KEY_HEADER ": %s", key) : NULL;
    struct remote_call call = {"POST", JOB_PATH,
                               .headers = {"Content-Type: application/json", key_header}};
    if (!run->paths[0]) {
        _auto_free_ char *text = json_to_text(run->request);
        call.body = slice_of(text);
        return watcher_follow(watcher, call, err);
    }

    struct parcel parcel = {0};
    if (parcel_open(&parcel, run->request, run->paths, err) < 0)
        return err->code;
    call.headers[0] = "Content-Type: " JOB_WITH_ARCHIVE;
    call.upload = parcel.body;
    int r = watcher_follow(watcher, call, err);
    return parcel_close(&parcel, err) ?: r;
}

static int download(const struct run_settings *settings, const struct remote_sandbox *sandbox,
                    int status, struct error *err)
{
    struct copy copy = {sandbox, .bytes_max = settings->max_size_mb * (int64_t)MIB};

    for (size_t i = 0; i < settings->downloads.count; i++) {
        /* A program that failed may well not have made its files, and its status says more. */
        int r = copy_download(&copy, settings->downloads.items[i], ".", err);
        if (r < 0 && (r != -ENOENT || status == 0))
            return fail_context(err, "--download");
    }
    return status;
}

static int perform(const struct run *run, struct error *err)
{
    const struct run_settings *settings = run->settings;
    _auto_remote_ struct remote remote = {0};
    _auto_landing_ struct landing landing = NO_LANDING;
    struct watcher watcher = {
        &remote, {settings->json, STDOUT_FILENO}, settings->images, settings->out, &landing};
    struct error ignored;

    remote_catch_signals();
    if (remote_open(&remote, err) < 0)
        return err->code;
    if (settings->out &&
        landing_open(&landing, settings->out, settings->max_size_mb * (int64_t)MIB, err) < 0)
        return fail_context(err, "--out");

    int r = submit(run, &watcher, err);
    if (r >= 0)
        r = download(settings, &watcher.sandbox, r, err);
    if (*watcher.sandbox.id && (!watcher.ended || settings->downloads.count > 0))
        session_kill(&remote, watcher.sandbox.id, &ignored);
    return r;
}

static int run_run(const void *settings, char **args, struct error *err)
{
    struct run run = {settings, .source = BUFFER(SOURCE_MAX)};

    int r = describe_job(&run, args, err) ?: perform(&run, err);
    buffer_free(&run.source);
    json_decref(run.request);
    return session_conclude("run", r, run.settings->json, err);
}

#define FIELD(name) offsetof(struct run_settings, name)

static const struct option_spec run_options[] = {
    {OPTION_TEXT, FIELD(code), "code", 'c', "CODE", .help = "Run this instead of a file"},
    {OPTION_TEXT, FIELD(language), "language", 'l', "NAME",
     .help = "python, javascript, typescript, bash, r or java; by default the file's extension or "
             "#! line tells, and other code is Python"},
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
    {OPTION_LIST, FIELD(uploads), "upload", 'u', "PATH", .help = "As --in, but writable"},
    {OPTION_LIST, FIELD(downloads), "download", 'd', "PATH",
     .help = "Copy a file or folder to the current folder afterwards"},
    {OPTION_PATH, FIELD(images), "images", .placeholder = "DIR", .fallback = ".",
     .help = "Where to save the images that the code shows"},
    {OPTION_LIST, FIELD(pip), "pip", .placeholder = "PACKAGE", .help = "Install with pip first"},
    {OPTION_LIST, FIELD(npm), "npm", .placeholder = "PACKAGE", .help = "Install with npm first"},
    {OPTION_LIST, FIELD(apt), "apt", .placeholder = "PACKAGE", .help = "Install with apt first"},
    {OPTION_GROUP, FIELD(create), .group = create_options},
    {OPTION_NUMBER, FIELD(timeout_s), "timeout", .placeholder = "SECONDS", .fallback = "300",
     .help = "Stop the job after this long", .min = 1, .max = INT32_MAX},
    {OPTION_NUMBER, FIELD(max_size_mb), "max-size-mb", .placeholder = "MIB",
     .fallback = COPY_DEFAULT_MAX_MB, .help = "The most that the outputs, or --download, may take",
     .min = 1, .max = INT32_MAX},
    {OPTION_FLAG, FIELD(json), "json", .help = "Print events, one JSON object a line"},
    {0},
};

const struct command run_commands[] = {
    {
        .name = "run",
        .arguments = "FILE|-|-c CODE [-- ARGUMENT...]",
        .summary = "Run a program in a fresh sandbox",
        .details = "The output is streamed, and images are saved as figure-N.png. What the program "
                   "writes to "
                   "/out is kept, also if it fails, and the next job finds it in /workspace. Then "
                   "the sandbox is erased. "
                   "The exit status is the program's; 124 means that the time ran out, and 125 "
                   "that Areia failed.\n"
                   "\n"
                   "  areia run -c 'print(6 * 7)'\n"
                   "  areia run job.py --in data.csv --in src/ --out results/\n"
                   "  areia run --pip cowsay --secret OPENAI_API_KEY --network open agent.py",
        .max_arguments = SIZE_MAX,
        .options = run_options,
        .settings_size = sizeof(struct run_settings),
        .run = run_run,
    },
    {0},
};
