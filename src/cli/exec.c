/* `areia exec`, `areia shell` and `areia cp`: work inside a sandbox. */
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/random.h"
#include "cli/client/copy.h"
#include "cli/client/process.h"
#include "cli/client/session.h"
#include "cli/command.h"

#define SHELL_DEFAULT_TIMEOUT_S 3600

struct program_settings {
    const char *user, *cwd;
    struct option_list env;
    int64_t timeout_s;
};

struct exec_settings {
    struct program_settings program;
    struct create_settings create;
    bool terminal, no_stdin, json;
};

struct copy_settings {
    const char *user;
    int64_t max_size_mb;
    bool json;
};

/* A NULL `id` asks for a sandbox that lasts as long as the program. */
static int run_program(const struct exec_settings *settings, const char *id, struct process process,
                       struct error *err)
{
    _auto_remote_ struct remote remote = {0};
    _auto_json_ json_t *env = NULL;
    struct remote_sandbox sandbox;
    struct error ignored;

    remote_catch_signals();
    if (session_parse_env(&settings->program.env, &env, err) < 0 || remote_open(&remote, err) < 0)
        return err->code;

    int r = id ? session_attach(&remote, id, &sandbox, err)
               : session_create(&remote, &settings->create, "base",
                                settings->program.timeout_s ?: SHELL_DEFAULT_TIMEOUT_S, NULL,
                                &sandbox, err);
    if (r < 0)
        return r;
    if (!id && process.terminal)
        fprintf(stderr, "areia: sandbox %s, which ends with this shell\n", sandbox.id);

    process.user = settings->program.user;
    process.cwd = settings->program.cwd;
    process.timeout_s = settings->program.timeout_s;
    process.env = env;
    process.input_fd = settings->no_stdin ? -1 : STDIN_FILENO;
    process.output = (struct output){settings->json, STDOUT_FILENO};
    r = process_run(&sandbox, &process, err);
    if (!id)
        session_kill(&remote, sandbox.id, &ignored);
    return r;
}

static int run_exec(const void *options, char **args, struct error *err)
{
    const struct exec_settings *settings = options;
    const struct process process = {
        .script = args[2] ? PROCESS_EXEC_ARGS : args[1],
        .args = args[2] ? (const char *const *)args + 1 : NULL,
        .terminal = settings->terminal,
    };

    return session_conclude("exec", run_program(settings, args[0], process, err), settings->json,
                            err);
}

static int run_shell(const void *options, char **args, struct error *err)
{
    const struct exec_settings *settings = options;
    const struct create_settings *create = &settings->create;
    bool terminal = isatty(STDIN_FILENO);
    const struct process process = {.script = terminal ? NULL : "exec bash", .terminal = terminal};

    int r =
        args[0] && (create->template || create->network || create->secrets.count > 0 ||
                    create->cpu || create->memory_mb || create->disk_mb)
            ? fail(err, -EINVAL, "a running sandbox keeps its template, network, secrets and size")
            : run_program(settings, args[0], process, err);
    return session_conclude("shell", r, false, err);
}

/* The PATH of "ID:PATH", or NULL for a local path. */
static const char *remote_part(const char *argument)
{
    size_t length = strspn(argument, RANDOM_ALPHANUMERIC);

    return length > 0 && argument[length] == ':' ? argument + length + 1 : NULL;
}

static int run_copy(const void *options, char **args, struct error *err)
{
    const struct copy_settings *settings = options;
    const char *source = remote_part(args[0]), *target = remote_part(args[1]);
    _auto_remote_ struct remote remote = {0};
    struct remote_sandbox sandbox;

    if (!source == !target)
        return fail(err, -EINVAL,
                    "exactly one of the two must be ID:PATH (write a local a:b as ./a:b)");

    const char *named = source ? args[0] : args[1];
    _auto_free_ char *id = slice_dup((struct slice){named, strcspn(named, ":")});
    struct copy copy = {&sandbox, settings->user, settings->max_size_mb * (int64_t)MIB};

    remote_catch_signals();
    if (remote_open(&remote, err) < 0 || session_attach(&remote, id, &sandbox, err) < 0)
        return err->code;

    int r = source ? copy_download(&copy, source, args[1], err)
                   : copy_upload(&copy, args[0], target, err);
    if (r < 0 || !settings->json)
        return r;
    return output_json(json_pack("{s:I, s:I, s:I}", "files", (json_int_t)copy.totals.files, "bytes",
                                 (json_int_t)copy.totals.bytes, "skipped",
                                 (json_int_t)copy.totals.skipped),
                       err);
}

static const struct option_spec program_options[] = {
    {OPTION_TEXT, offsetof(struct program_settings, user), "user", 'u', "NAME",
     .help = "Run as this user, such as root"},
    {OPTION_TEXT, offsetof(struct program_settings, cwd), "cwd", 'w', "DIR",
     .help = "Start in this folder"},
    {OPTION_LIST, offsetof(struct program_settings, env), "env", 'e', "NAME[=VALUE]",
     .help = "Set a variable, or pass it on"},
    {OPTION_NUMBER, offsetof(struct program_settings, timeout_s), "timeout",
     .placeholder = "SECONDS", .help = "Kill it after this long", .min = 1, .max = 1000000},
    {0},
};

static const struct option_spec exec_options[] = {
    {OPTION_GROUP, offsetof(struct exec_settings, program), .group = program_options},
    {OPTION_FLAG, offsetof(struct exec_settings, terminal), "tty", 't',
     .help = "Give it a terminal"},
    {OPTION_FLAG, offsetof(struct exec_settings, no_stdin), "no-stdin", 'n',
     .help = "Leave our standard input unread"},
    {OPTION_FLAG, offsetof(struct exec_settings, json), "json",
     .help = "Print events, one JSON object a line"},
    {0},
};

static const struct option_spec shell_options[] = {
    {OPTION_GROUP, offsetof(struct exec_settings, program), .group = program_options},
    {OPTION_GROUP, offsetof(struct exec_settings, create), .group = create_options},
    {0},
};

static const struct option_spec copy_options[] = {
    {OPTION_TEXT, offsetof(struct copy_settings, user), "user", 'u', "NAME",
     .help = "Copy as this user of the sandbox, such as root"},
    {OPTION_NUMBER, offsetof(struct copy_settings, max_size_mb), "max-size-mb",
     .placeholder = "MIB", .fallback = COPY_DEFAULT_MAX_MB,
     .help = "The most that a sandbox may make us write", .min = 1, .max = INT32_MAX},
    {OPTION_FLAG, offsetof(struct copy_settings, json), "json", .help = "Print totals as JSON"},
    {0},
};

const struct command exec_commands[] = {
    {
        .name = "shell",
        .arguments = "[ID]",
        .summary = "Open a shell in a sandbox, or in a fresh one",
        .details =
            "A fresh sandbox ends with the shell, or after an hour unless --timeout is given.",
        .max_arguments = 1,
        .options = shell_options,
        .settings_size = sizeof(struct exec_settings),
        .run = run_shell,
    },
    {
        .name = "exec",
        .arguments = "ID COMMAND [ARGUMENT...]",
        .summary = "Run a command in a running sandbox",
        .details = "A COMMAND on its own is a line for bash; with arguments, each is passed as it "
                   "is. Our options end where COMMAND starts. The exit status is the command's; "
                   "124 means that the time ran out, and 125 that Areia failed.\n"
                   "\n"
                   "  areia exec ID ls -l /tmp\n"
                   "  areia exec ID 'sort | uniq -c' < words.txt",
        .min_arguments = 2,
        .max_arguments = SIZE_MAX,
        .verbatim_after = 2,
        .options = exec_options,
        .settings_size = sizeof(struct exec_settings),
        .run = run_exec,
    },
    {
        .name = "cp",
        .arguments = "SOURCE TARGET",
        .summary = "Copy a file or folder to or from a sandbox",
        .details = "One of the two is ID:PATH, where a relative PATH starts at the home folder. A "
                   "TARGET that is a folder receives the SOURCE; SOURCE/. means only its contents. "
                   "From a sandbox, special files and links that lead out of the folder are "
                   "skipped.\n"
                   "\n"
                   "  areia cp project ID:\n"
                   "  areia cp ID:project/report.pdf .",
        .min_arguments = 2,
        .max_arguments = 2,
        .options = copy_options,
        .settings_size = sizeof(struct copy_settings),
        .run = run_copy,
    },
    {0},
};
