/* `areia task`: the history of tasks. */
#include <errno.h>

#include "base/utf8.h"
#include "cli/client/copy.h"
#include "cli/client/output.h"
#include "cli/command.h"
#include "cli/task/outcome.h"
#include "cli/task/progress.h"
#include "task/task.h"

#define PROMPT_SHOWN 60

struct task_settings {
    const char *out;
    int64_t max_size_mb;
    bool json;
};

static int run_ls(const void *options, char **args, struct error *err)
{
    static const struct column columns[] = {
        {"ID", "taskID"},   {"STARTED", "createdAt"}, {"STATUS", "status"},
        {"MODEL", "model"}, {"PROMPT", "prompt"},     {0},
    };
    const struct task_settings *settings = options;
    _auto_remote_ struct remote remote = {0};
    _auto_json_ json_t *tasks = NULL;

    (void)args;
    if (remote_open(&remote, err) < 0 ||
        remote_list(&remote, TASKS_PATH "?limit=100", &tasks, err) < 0)
        return err->code;
    if (settings->json)
        return output_json(take_ptr(&tasks), err);

    for (size_t i = 0; i < json_array_size(tasks); i++) {
        json_t *task = json_array_get(tasks, i);
        struct slice prompt = json_slice(json_field(task, "prompt")), start;

        if (slice_take(&prompt, PROMPT_SHOWN, &start) && prompt.len > 0)
            json_object_set_new(task, "prompt",
                                json_sprintf("%.*s…", (int)utf8_boundary(start), start.ptr));
    }
    output_table(columns, tasks);
    return 0;
}

static int run_show(const void *options, char **args, struct error *err)
{
    const struct task_settings *settings = options;
    _auto_remote_ struct remote remote = {0};
    _auto_json_ json_t *task = NULL;

    if (remote_open(&remote, err) < 0 ||
        (!settings->json && progress_follow(&remote, args[0], false, false, err) < 0) ||
        outcome_fetch(&remote, args[0], &task, err) < 0)
        return err->code;
    if (settings->json)
        return output_json(take_ptr(&task), err);

    _auto_free_ char *cause = output_printable(json_slice(json_field(task, "error")));
    outcome_report(stderr, task, NULL);
    if (*cause)
        fprintf(stderr, "areia: %s\n", cause);
    return 0;
}

static int run_get(const void *options, char **args, struct error *err)
{
    const struct task_settings *settings = options;
    _auto_remote_ struct remote remote = {0};
    _auto_landing_ struct landing landing = NO_LANDING;
    _auto_json_ json_t *task = NULL;

    if (remote_open(&remote, err) < 0 || outcome_fetch(&remote, args[0], &task, err) < 0)
        return err->code;
    if (slice_is(json_slice(json_field(task, "status")), TASK_RUNNING))
        return fail(err, -ETXTBSY, "the task is still running; `areia task show` waits for it");
    return landing_open(&landing, settings->out, settings->max_size_mb * (int64_t)MIB, err)
               ?: outcome_download(&remote, task, &landing, err);
}

static int run_sent(const void *options, char **args, struct error *err)
{
    _auto_remote_ struct remote remote = {0};
    _auto_json_ json_t *task = NULL;

    (void)options;
    if (remote_open(&remote, err) < 0 || outcome_fetch(&remote, args[0], &task, err) < 0)
        return err->code;
    for (size_t i = 1; i <= json_array_size(json_field(task, "requests")); i++) {
        _auto_free_ char *rest = xasprintf("/requests/%zu", i);
        _auto_free_ char *path = remote_path(TASKS_PATH "/", args[0], rest);
        json_t *body = NULL;

        if (remote_json(&remote, (struct remote_call){"GET", path}, NULL, &body, err) < 0 ||
            output_json(body, err) < 0)
            return err->code;
    }
    return 0;
}

static int call_each(const char *method, const char *rest, char **ids, struct error *err)
{
    _auto_remote_ struct remote remote = {0};

    int r = remote_open(&remote, err);
    for (; r == 0 && *ids; ids++) {
        _auto_free_ char *path = remote_path(TASKS_PATH "/", *ids, rest);
        r = remote_perform(&remote, &(struct remote_call){method, path}, err);
    }
    return r;
}

static int run_cancel(const void *options, char **args, struct error *err)
{
    (void)options;
    return call_each("POST", "/cancel", args, err);
}

static int run_rm(const void *options, char **args, struct error *err)
{
    (void)options;
    return call_each("DELETE", "", args, err);
}

#define FIELD(name) offsetof(struct task_settings, name)

static const struct option_spec json_options[] = {
    {OPTION_FLAG, FIELD(json), "json", .help = "Print JSON"},
    {0},
};

static const struct option_spec get_options[] = {
    {OPTION_PATH, FIELD(out), "out", 'o', "DIR", ".", "Where to put them"},
    {OPTION_NUMBER, FIELD(max_size_mb), "max-size-mb", .placeholder = "MIB",
     .fallback = COPY_DEFAULT_MAX_MB, .help = "The most that they may take", .min = 1,
     .max = INT32_MAX},
    {0},
};

#define SETTINGS(table) .options = (table), .settings_size = sizeof(struct task_settings)
#define ONE_ID .arguments = "ID", .min_arguments = 1, .max_arguments = 1
#define SOME_IDS .arguments = "ID...", .min_arguments = 1, .max_arguments = SIZE_MAX

const struct command task_commands[] = {
    {"task ls", .summary = "List the team's tasks, newest first", SETTINGS(json_options),
     .run = run_ls},
    {"task show", ONE_ID, .summary = "Replay a task, and follow it if it still runs",
     SETTINGS(json_options), .run = run_show},
    {"task get", ONE_ID, .summary = "Download a task's files and its code", SETTINGS(get_options),
     .run = run_get},
    {"task sent", ONE_ID, .summary = "Print each request that went to the model, one a line",
     .run = run_sent},
    {"task cancel", SOME_IDS, .summary = "Stop tasks, and keep their outputs", .run = run_cancel},
    {"task rm", SOME_IDS, .summary = "Delete tasks from the history", .run = run_rm},
    {0},
};
