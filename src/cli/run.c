/* `areia run`: one program in one fresh sandbox. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/file.h"
#include "cli/client/cell.h"
#include "cli/client/copy.h"
#include "cli/client/process.h"
#include "cli/client/session.h"
#include "cli/command.h"

#define SOURCE_MAX (64 * MIB)
#define DEFAULT_TEMPLATE "code-interpreter-v1"
#define FULL_TEMPLATE "code-interpreter-full"

struct run_settings {
    struct create_settings create;
    const char *code, *language, *images;
    struct option_list env, apt, pip, npm, uploads, downloads;
    int64_t timeout_s, max_size_mb;
    bool json;
};

struct language {
    const char *name, *extensions[4], *template;
    const char *script; /* runs the file "$1" as a process; NULL for the interpreter */
};

static const struct language languages[] = {
    {"python", {"py"}, DEFAULT_TEMPLATE},
    {"javascript", {"js", "mjs", "cjs"}, DEFAULT_TEMPLATE, "exec node \"$@\""},
    {"typescript", {"ts", "mts"}, DEFAULT_TEMPLATE},
    {"bash", {"sh"}, DEFAULT_TEMPLATE, "exec bash \"$@\""},
    {"r", {"r"}, FULL_TEMPLATE},
    {"java", {"java"}, FULL_TEMPLATE},
};
static const struct language *const python = &languages[0];
static const struct language executable = {
    "executable", {""}, DEFAULT_TEMPLATE, "chmod +x \"$1\" && exec \"$@\""};

struct run {
    const struct run_settings *settings;
    const struct language *language;
    const char *file; /* NULL if the code came another way */
    struct buffer source;
    const char **argv; /* the program's path in the sandbox, then its arguments */
    struct remote_sandbox sandbox;
};

static const struct language *find_language(const char *word)
{
    for (size_t i = 0; i < ARRAY_SIZE(languages); i++) {
        if (strcasecmp(word, languages[i].name) == 0)
            return &languages[i];
        for (const char *const *extension = languages[i].extensions; *extension; extension++)
            if (strcasecmp(word, *extension) == 0)
                return &languages[i];
    }
    return NULL;
}

static int choose_language(struct run *run, struct error *err)
{
    struct slice source = buffer_slice(&run->source);
    const char *named = run->settings->language, *dot = run->file ? strrchr(run->file, '.') : NULL;

    run->language = find_language(named ? named : dot ? dot + 1 : "");
    if (!run->language && !named) {
        if (slice_starts_with(source, "#!") || slice_starts_with(source, "\177ELF"))
            run->language = &executable;
        else if (!run->file)
            run->language = python;
    }
    if (!run->language)
        return fail(err, -EINVAL,
                    "%s '%s'; --language takes python, javascript, typescript, bash, r or java",
                    named ? "unknown language" : "cannot tell the language of", named ?: run->file);
    return 0;
}

/* Consumes the argument that names the file, if there is one. */
static int read_source(struct run *run, char ***args, struct error *err)
{
    if (run->settings->code)
        return buffer_append(&run->source, slice_of(run->settings->code));

    const char *file = *(*args)++;
    if (!file)
        return fail(err, -EINVAL, "give a FILE to run, or -c CODE");
    if (strcmp(file, "-") != 0) {
        run->file = file;
        return file_read(AT_FDCWD, file, &run->source, err);
    }
    int r = fd_read_all(STDIN_FILENO, &run->source, NO_DEADLINE);
    return r < 0 ? fail_code(err, r, "read the code") : 0;
}

/* An installer's output is shown only if it fails. */
static int install(const struct run *run, const char *option, const struct option_list *packages,
                   const char *user, const char *command, struct error *err)
{
    const char *args[OPTION_LIST_MAX + 1] = {0};

    if (packages->count == 0)
        return 0;
    if (!run->settings->json && isatty(STDERR_FILENO))
        fprintf(stderr, "areia: installing with %s\n", option);
    for (size_t i = 0; i < packages->count; i++)
        args[i] = packages->items[i];

    _auto_free_ char *script =
        xasprintf("log=$({ %s -- \"$@\"; } 2>&1) || { echo \"$log\" >&2; exit 1; }", command);
    const struct process installer = {script, args, user, .input_fd = -1,
                                      .output = {run->settings->json, STDERR_FILENO}};
    int r = process_run(&run->sandbox, &installer, err);
    return r > 0 ? fail(err, -EIO, "--%s: the installation failed", option) : r;
}

static int prepare(const struct run *run, struct error *err)
{
    const struct run_settings *settings = run->settings;
    struct copy copy = {&run->sandbox};

    for (size_t i = 0; i < settings->uploads.count; i++)
        if (copy_upload(&copy, settings->uploads.items[i], ".", err) < 0)
            return fail_context(err, "--upload");

    if (install(run, "apt", &settings->apt, "root",
                "apt-get -q update && DEBIAN_FRONTEND=noninteractive "
                "apt-get -qy --no-install-recommends install",
                err) < 0 ||
        install(run, "pip", &settings->pip, "root",
                "python3 -m pip install --disable-pip-version-check", err) < 0 ||
        install(run, "npm", &settings->npm, NULL,
                "npm install --no-audit --no-fund --no-update-notifier", err) < 0)
        return err->code;
    return 0;
}

static int upload_source(const struct run *run, struct error *err)
{
    FILE *contents = fmemopen((char *)buffer_text(&run->source), run->source.len, "r");
    if (!contents)
        return fail_errno(err, "open the code");

    int r = copy_write(&(struct copy){&run->sandbox}, contents, run->argv[0], err);
    fclose(contents);
    return r;
}

static int run_cell(const struct run *run, struct slice code, struct error *err)
{
    const struct cell cell = {
        .language = run->language->name,
        .code = code,
        .image_folder = run->settings->images,
        .prints_value = !run->file,
        .output = {run->settings->json, STDOUT_FILENO},
    };

    return cell_run(&run->sandbox, &cell, err);
}

/* In the warm kernel, which starts in milliseconds and shows figures, but as a script would run. */
static int run_python(const struct run *run, struct error *err)
{
    _auto_json_ json_t *argv = json_array();

    for (const char **arg = run->argv; *arg; arg++)
        json_array_append_new(argv, json_from_bytes(slice_of(*arg)));

    /* A JSON array of strings is a Python list too. */
    _auto_free_ char *list = json_to_text(argv);
    _auto_free_ char *prelude =
        xasprintf("__import__('sys').argv = %s\n"
                  "__file__ = __import__('os').path.abspath(%s[0])\n"
                  "exit = quit = __import__('sys').exit\n"
                  "__import__('warnings').filterwarnings('ignore', 'To exit')\n",
                  list, list);
    int r = run_cell(run, slice_of(prelude), err);
    if (r != 0)
        return r;
    return run_cell(run,
                    run->file
                        ? SLICE("exec(compile(open(__file__, 'rb').read(), __file__, 'exec'))")
                        : buffer_slice(&run->source),
                    err);
}

static int execute(const struct run *run, struct error *err)
{
    if ((run->file || run->language->script) && upload_source(run, err) < 0)
        return err->code;
    if (run->language == python)
        return run_python(run, err);
    if (!run->language->script)
        return run_cell(run, buffer_slice(&run->source), err);

    const struct process program = {run->language->script, run->argv, .input_fd = STDIN_FILENO,
                                    .output = {run->settings->json, STDOUT_FILENO}};
    return process_run(&run->sandbox, &program, err);
}

static int work(const struct run *run, struct error *err)
{
    const struct option_list *downloads = &run->settings->downloads;
    struct copy copy = {&run->sandbox, .bytes_max = run->settings->max_size_mb * (int64_t)MIB};

    int status = prepare(run, err);
    if (status == 0)
        status = execute(run, err);
    for (size_t i = 0; status >= 0 && i < downloads->count; i++) {
        /* A program that failed may well not have made its files, and its status says more. */
        int r = copy_download(&copy, downloads->items[i], ".", err);
        if (r < 0 && (r != -ENOENT || status == 0))
            return fail_context(err, "--download");
    }
    return status;
}

static int work_in_sandbox(struct run *run, struct error *err)
{
    const struct run_settings *settings = run->settings;
    int64_t deadline = deadline_in(settings->timeout_s * 1000);
    _auto_remote_ struct remote remote = {0};
    _auto_json_ json_t *env = NULL;
    struct error ignored;

    remote_catch_signals();
    if (session_parse_env(&settings->env, &env, err) < 0 || remote_open(&remote, err) < 0 ||
        session_create(&remote, &settings->create, run->language->template, settings->timeout_s,
                       env, &run->sandbox, err) < 0)
        return err->code;

    int r = settings->json
                ? output_json(
                      json_pack("{s:s, s:s}", "type", "start", "sandboxID", run->sandbox.id), err)
                : 0;
    if (r == 0)
        r = work(run, err);
    if (r < 0 && r != -EINTR && clock_now_ms() >= deadline)
        r = fail(err, -ETIME, "the sandbox ended after %" PRId64 " s; see --timeout",
                 settings->timeout_s);
    session_kill(&remote, run->sandbox.id, &ignored);
    return r;
}

static int run_source(struct run *run, char **args, struct error *err)
{
    size_t count = 0;

    if (read_source(run, &args, err) < 0 || choose_language(run, err) < 0)
        return err->code;
    if (args[0] && run->language != python && !run->language->script)
        return fail(err, -EINVAL, "%s runs as a cell, which takes no arguments",
                    run->language->name);

    while (args[count])
        count++;
    _auto_free_ char *path = run->file ? xasprintf("./%s", basename(run->file))
                                       : xasprintf("./main.%s", run->language->extensions[0]);
    _auto_free_ const char **argv = xcalloc(count + 2, sizeof *argv);
    argv[0] = path;
    for (size_t i = 0; i < count; i++)
        argv[i + 1] = args[i];
    run->argv = argv;
    return work_in_sandbox(run, err);
}

static int run_run(const void *settings, char **args, struct error *err)
{
    struct run run = {settings, .source = BUFFER(SOURCE_MAX)};

    int r = run_source(&run, args, err);
    buffer_free(&run.source);
    return session_conclude("run", r, run.settings->json, err);
}

#define FIELD(name) offsetof(struct run_settings, name)

static const struct option_spec run_options[] = {
    {OPTION_TEXT, FIELD(code), "code", 'c', "CODE", .help = "Run this instead of a file"},
    {OPTION_TEXT, FIELD(language), "language", 'l', "NAME",
     .help = "python, javascript, typescript, bash, r or java; by default the file's extension or "
             "#! line tells, and other code is Python"},
    {OPTION_LIST, FIELD(env), "env", 'e', "NAME[=VALUE]", .help = "Set a variable, or pass it on"},
    {OPTION_LIST, FIELD(uploads), "upload", 'u', "PATH",
     .help = "Copy a file or folder next to the program first"},
    {OPTION_LIST, FIELD(downloads), "download", 'd', "PATH",
     .help = "Copy a file or folder to the current folder afterwards"},
    {OPTION_PATH, FIELD(images), "images", .placeholder = "DIR", .fallback = ".",
     .help = "Where to save the images that the code shows"},
    {OPTION_LIST, FIELD(pip), "pip", .placeholder = "PACKAGE", .help = "Install with pip first"},
    {OPTION_LIST, FIELD(npm), "npm", .placeholder = "PACKAGE", .help = "Install with npm first"},
    {OPTION_LIST, FIELD(apt), "apt", .placeholder = "PACKAGE", .help = "Install with apt first"},
    {OPTION_GROUP, FIELD(create), .group = create_options},
    {OPTION_NUMBER, FIELD(timeout_s), "timeout", .placeholder = "SECONDS", .fallback = "300",
     .help = "End the sandbox after this long", .min = 1, .max = INT32_MAX},
    {OPTION_NUMBER, FIELD(max_size_mb), "max-size-mb", .placeholder = "MIB",
     .fallback = COPY_DEFAULT_MAX_MB, .help = "The most that --download may write", .min = 1,
     .max = INT32_MAX},
    {OPTION_FLAG, FIELD(json), "json", .help = "Print events, one JSON object a line"},
    {0},
};

const struct command run_commands[] = {
    {
        .name = "run",
        .arguments = "FILE|-|-c CODE [-- ARGUMENT...]",
        .summary = "Run a program in a fresh sandbox",
        .details = "The output is streamed, images are saved as figure-N.png, and the sandbox is "
                   "erased afterwards. The exit status is the program's; 124 means that the time "
                   "ran out, and 125 that Areia failed.\n"
                   "\n"
                   "  areia run -c 'print(6 * 7)'\n"
                   "  areia run chart.py --upload vendas.csv\n"
                   "  areia run --pip cowsay --secret OPENAI_API_KEY --network open agent.py",
        .max_arguments = SIZE_MAX,
        .options = run_options,
        .settings_size = sizeof(struct run_settings),
        .run = run_run,
    },
    {0},
};
