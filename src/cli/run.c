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
#include "cli/job/order.h"
#include "cli/job/parcel.h"
#include "cli/job/watcher.h"
#include "job/events.h"

/* A larger program travels with the inputs, and not in the request. */
#define SOURCE_MAX (JOB_REQUEST_MAX / 2)

struct run_settings {
    struct order_settings order;
    const char *code, *language, *images;
    struct option_list uploads, downloads;
    int64_t timeout_s;
    bool json;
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
    return order_set_texts(run->request, "args", (const char *const *)args, count, err);
}

static void describe_inputs(struct run *run)
{
    const struct run_settings *settings = run->settings;
    bool all_writable = settings->order.writable || settings->order.inputs.count == 0;
    json_t *writable = all_writable ? json_true() : json_array();
    const char **next = run->paths;

    for (size_t i = 0; i < settings->order.inputs.count; i++)
        *next++ = settings->order.inputs.items[i];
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

    if (read_source(run, &args, err) < 0 || choose_language(run, err) < 0)
        return err->code;

    run->request = json_pack("{s:s, s:b, s:b, s:b}", "language", run->language->name,
                             "returnOutputs", settings->order.out != NULL, "stdin", true,
                             "keepSandbox", settings->downloads.count > 0);
    if (order_describe(&settings->order, run->language->template, run->request, err) < 0)
        return err->code;
    json_object_set_new(run->request, "timeout", json_integer(settings->timeout_s));
    describe_inputs(run);
    return describe_program(run, args, err);
}

static int download(const struct run_settings *settings, const struct remote_sandbox *sandbox,
                    int status, struct error *err)
{
    struct copy copy = {sandbox, .bytes_max = settings->order.max_size_mb * (int64_t)MIB};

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
        &remote, {settings->json, STDOUT_FILENO}, settings->images, settings->order.out, &landing};
    struct error ignored;

    remote_catch_signals();
    if (remote_open(&remote, err) < 0)
        return err->code;
    if (settings->order.out && landing_open(&landing, settings->order.out,
                                            settings->order.max_size_mb * (int64_t)MIB, err) < 0)
        return fail_context(err, "--out");

    int r = watcher_follow(&watcher, run->request, run->paths, err);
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
    {OPTION_GROUP, FIELD(order), .group = order_options},
    {OPTION_LIST, FIELD(uploads), "upload", 'u', "PATH", .help = "As --in, but writable"},
    {OPTION_LIST, FIELD(downloads), "download", 'd', "PATH",
     .help = "Copy a file or folder to the current folder afterwards"},
    {OPTION_PATH, FIELD(images), "images", .placeholder = "DIR", .fallback = ".",
     .help = "Where to save the images that the code shows"},
    {OPTION_NUMBER, FIELD(timeout_s), "timeout", .placeholder = "SECONDS", .fallback = "300",
     .help = "Stop the job after this long", .min = 1, .max = INT32_MAX},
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
