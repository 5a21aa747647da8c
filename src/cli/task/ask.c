/* `areia ask`: starts a task, follows it, and fetches what it made. */
#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "cli/client/output.h"
#include "cli/client/tree.h"
#include "cli/command.h"
#include "cli/job/order.h"
#include "cli/task/outcome.h"
#include "cli/task/progress.h"
#include "cli/task/recall.h"
#include "task/task.h"

#define EXIT_UNFINISHED 1
#define INPUTS_MAX OPTION_LIST_MAX

struct ask_settings {
    const char *model, *budget, *after;
    bool continues, json;
    int64_t max_steps, timeout_s, cell_timeout_s;
    struct order_settings order;
};

struct ask {
    const struct ask_settings *settings;
    struct remote remote;
    json_t *request, *recalled;
    const char *paths[INPUTS_MAX + 1];
    size_t path_count;
};

static int add_input(struct ask *ask, const char *path, struct error *err)
{
    if (ask->path_count == INPUTS_MAX)
        return fail(err, -EINVAL, "there are more than %d inputs; name their folder", INPUTS_MAX);
    ask->paths[ask->path_count++] = path;
    return 0;
}

static bool is_replaced(const struct ask *ask, const char *path)
{
    _auto_free_ char *name = tree_name_of(path);

    for (size_t i = 0; *name && i < ask->path_count; i++) {
        _auto_free_ char *other = tree_name_of(ask->paths[i]);
        if (strcmp(name, other) == 0)
            return true;
    }
    return false;
}

/* The earlier inputs were erased with their sandbox, so they go in again. */
static int describe_follow_up(struct ask *ask, struct error *err)
{
    const char *wanted = ask->settings->after;

    ask->recalled = recall_load(&ask->remote);
    const char *last = json_string_value(json_field(ask->recalled, "taskID"));
    if (!wanted && !last)
        return fail(err, -ENOENT,
                    "you have asked nothing from here yet; --after ID follows up "
                    "one of `areia task ls`");
    json_object_set_new(ask->request, "continue", json_from_bytes(slice_of(wanted ?: last)));
    if (wanted && (!last || strcmp(wanted, last) != 0))
        return 0;

    const json_t *inputs = json_field(ask->recalled, "inputs");
    for (size_t i = 0; i < json_array_size(inputs); i++) {
        const char *path = json_string_value(json_array_get(inputs, i));
        _auto_free_ char *shown = output_printable(slice_of(path));

        if (is_replaced(ask, path))
            continue;
        if (access(path, F_OK) < 0)
            fprintf(stderr, "areia: the earlier input %s is gone\n", shown);
        else if (add_input(ask, path, err) < 0)
            return err->code;
    }
    return 0;
}

static int describe_prompt(json_t *request, const char *argument, struct error *err)
{
    _auto_buffer_ struct buffer typed = BUFFER(JOB_REQUEST_MAX);

    int r = strcmp(argument, "-") == 0 ? fd_read_all(STDIN_FILENO, &typed, NO_DEADLINE)
                                       : buffer_append(&typed, slice_of(argument));
    if (r < 0)
        return fail_code(err, r, "read the prompt");
    if (json_object_set_new(request, "prompt", json_stringn(buffer_text(&typed), typed.len)) < 0)
        return fail(err, -EINVAL, "the prompt must be UTF-8");
    return 0;
}

/* Catches the slips that would otherwise be paid for, or be told as a missing file. */
static int check_arguments(char *const *args, struct error *err)
{
    struct stat file;

    if (strchr(*args, '.') && stat(*args, &file) == 0 && S_ISREG(file.st_mode))
        return fail(err, -EINVAL, "%s is a file; say first what you want: areia ask \"…\" %s",
                    *args, *args);
    for (char *const *input = args + 1; *input; input++) {
        if (strcmp(*input, "-") == 0)
            return fail(err, -EINVAL, "an input must be a file or a folder, not standard input");
        if (!strchr(*args, ' ') && !strpbrk(*input, "./") && access(*input, F_OK) < 0)
            return fail(err, -ENOENT, "there is no input '%s'; put the prompt in quotes", *input);
    }
    return 0;
}

static void set_if_given(json_t *request, const char *key, int64_t number)
{
    if (number > 0)
        json_object_set_new(request, key, json_integer(number));
}

static int describe_task(struct ask *ask, char **args, struct error *err)
{
    const struct ask_settings *settings = ask->settings;
    int64_t budget;

    if (check_arguments(args, err) < 0 || describe_prompt(ask->request, *args, err) < 0 ||
        order_describe(&settings->order, NULL, ask->request, err) < 0)
        return err->code;
    if (settings->budget && amount_parse(slice_of(settings->budget), &budget, err) < 0)
        return fail_context(err, "--budget");
    if (settings->budget)
        json_object_set_new(ask->request, "budget", json_string(AMOUNT_TEXT(budget)));
    if (settings->model)
        json_object_set_new(ask->request, "model", json_from_bytes(slice_of(settings->model)));
    json_object_set_new(ask->request, "writable", json_boolean(settings->order.writable));
    set_if_given(ask->request, "maxSteps", settings->max_steps);
    set_if_given(ask->request, "timeout", settings->timeout_s);
    set_if_given(ask->request, "cellTimeout", settings->cell_timeout_s);

    while (*++args)
        if (add_input(ask, *args, err) < 0)
            return err->code;
    for (size_t i = 0; i < settings->order.inputs.count; i++)
        if (add_input(ask, settings->order.inputs.items[i], err) < 0)
            return err->code;
    return settings->continues || settings->after ? describe_follow_up(ask, err) : 0;
}

static int collect(void *reply, struct slice piece, struct error *err)
{
    return buffer_append(reply, piece) ? 0 : fail(err, -EFBIG, "the reply is too large");
}

static int start(struct ask *ask, char ret_id[static TASK_ID_SIZE], struct error *err)
{
    _auto_buffer_ struct buffer text = BUFFER(REMOTE_REPLY_MAX);
    _auto_json_ json_t *reply = NULL;
    const struct remote_call call = {"POST", TASKS_PATH, .receive = collect, .context = &text,
                                     .endless = true};

    if (order_submit(&ask->remote, call, ask->request, ask->paths, err) < 0 ||
        json_parse_object(buffer_slice(&text), &reply, err) < 0)
        return err->code;
    if (!slice_copy(json_slice(json_field(reply, "taskID")), ret_id, TASK_ID_SIZE) || !*ret_id)
        return fail(err, -EBADMSG, "the server's reply does not describe a task");
    recall_store(&ask->remote, ret_id, ask->paths);
    return 0;
}

/* Returns the exit status, or a failure for session_conclude(). */
static int judge(const json_t *task, struct error *err)
{
    struct slice status = json_slice(json_field(task, "status"));
    _auto_free_ char *cause = output_printable(json_slice(json_field(task, "error")));

    if (slice_is(status, "done"))
        return 0;
    if (slice_is(status, "time_limit"))
        return fail(err, -ETIME, "%s; see --timeout", cause);
    if (slice_is(status, "cancelled") && remote_caught_signal())
        return fail(err, -EINTR, "%s", cause);
    if (slice_is(status, "failed") || slice_is(status, "interrupted"))
        return fail(err, -EIO, "%s", cause);
    fprintf(stderr, "areia ask: %s; --continue goes on from there\n", cause);
    return EXIT_UNFINISHED;
}

static int perform(struct ask *ask, struct error *err)
{
    const struct ask_settings *settings = ask->settings;
    const char *out = settings->order.out;
    _auto_landing_ struct landing landing = NO_LANDING;
    _auto_json_ json_t *task = NULL;
    struct error download = {0};
    char id[TASK_ID_SIZE];

    if (out && landing_open(&landing, out, settings->order.max_size_mb * (int64_t)MIB, err) < 0)
        return fail_context(err, "--out");
    remote_catch_signals();
    if (start(ask, id, err) < 0 ||
        progress_follow(&ask->remote, id, settings->json, true, err) < 0 ||
        outcome_fetch(&ask->remote, id, &task, err) < 0)
        return err->code;

    bool is_copied = out && outcome_download(&ask->remote, task, &landing, &download) == 0;
    if (settings->json) {
        json_object_set_new(task, "type", json_string("task"));
        output_json(json_incref(task), err);
    } else {
        outcome_report(stderr, task, is_copied ? out : NULL);
    }
    return judge(task, err) ?: out && !is_copied ? fail(err, -EIO, "%s", download.message) : 0;
}

static int run_ask(const void *settings, char **args, struct error *err)
{
    struct ask ask = {settings, .request = json_object()};

    int r = remote_open(&ask.remote, err) ?: describe_task(&ask, args, err) ?: perform(&ask, err);
    remote_close(&ask.remote);
    json_decref(ask.request);
    json_decref(ask.recalled);
    return session_conclude("ask", r, ask.settings->json, err);
}

#define FIELD(name) offsetof(struct ask_settings, name)

static const struct option_spec ask_options[] = {
    {OPTION_TEXT, FIELD(model), "model", 'm', "NAME",
     .help = "One of `areia model ls`; by default `auto` picks"},
    {OPTION_TEXT, FIELD(budget), "budget", .placeholder = "CREDITS",
     .help = "Spend at most this, on tokens and sandbox time together"},
    {OPTION_FLAG, FIELD(continues), "continue", 'c',
     .help = "Follow up your last task, in a new sandbox with the same inputs"},
    {OPTION_TEXT, FIELD(after), "after", .placeholder = "ID", .help = "Follow up this task"},
    {OPTION_GROUP, FIELD(order), .group = order_options},
    {OPTION_NUMBER, FIELD(max_steps), "max-steps", .placeholder = "COUNT",
     .help = "Call the model at most this often; by default 20", .min = 1, .max = 100},
    {OPTION_NUMBER, FIELD(timeout_s), "timeout", .placeholder = "SECONDS",
     .help = "Stop the task after this long; by default 900", .min = 1, .max = INT32_MAX},
    {OPTION_NUMBER, FIELD(cell_timeout_s), "cell-timeout", .placeholder = "SECONDS",
     .help = "Interrupt one cell after this long; by default 300", .min = 1, .max = INT32_MAX},
    {OPTION_FLAG, FIELD(json), "json", .help = "Print events, one JSON object a line"},
    {0},
};

const struct command ask_commands[] = {
    {
        .name = "ask",
        .arguments = "PROMPT|- [INPUT...]",
        .summary = "Have a model do a task with your files, in a fresh sandbox",
        .details =
            "The model writes code, sees its output and repairs it. It is told the form of "
            "each input, and not the contents. The answer goes to standard output, and the "
            "files to the workspace and to --out, with their code as " OUTCOME_CODE_FILE
            ". The exit status is 1 at a limit of steps or cost, 124 when the time ran out, "
            "and 125 for a failure.\n"
            "\n"
            "  areia ask \"monthly sales by region, as a line chart\" vendas.csv -o results/\n"
            "  areia ask --continue \"make it a bar chart\" -o results/",
        .min_arguments = 1,
        .max_arguments = SIZE_MAX,
        .options = ask_options,
        .settings_size = sizeof(struct ask_settings),
        .run = run_ask,
    },
    {0},
};
