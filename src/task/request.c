/* A request for a task, checked. */
#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "sandbox/isolation.h"
#include "task/run.h"

#define PROMPT_MAX (128 * KIB)
#define DEFAULT_STEPS 20
#define STEPS_MAX 100
#define DEFAULT_TIMEOUT_S 900
#define DEFAULT_CELL_TIMEOUT_S 300
#define EARLIER_TURNS_MAX 400

/* What was run in a VM is followed up in one, unless the request says otherwise. */
static void inherit_isolation(json_t *body, json_t *level)
{
    _auto_json_ json_t *inherited =
        json_pack("{s:{s:O}}", "metadata", ISOLATION_METADATA_KEY, level);
    json_t *given = json_field(body, "sandbox");

    if (json_field(json_field(given, "metadata"), ISOLATION_METADATA_KEY))
        return;
    if (!given)
        json_object_set(body, "sandbox", inherited);
    else if (!json_field(given, "metadata"))
        json_object_update(given, inherited);
    else
        json_object_update(json_field(given, "metadata"), json_field(inherited, "metadata"));
}

/* Not the secrets, the variables or the network: rights are asked for each time. */
static void inherit(json_t *body, const json_t *earlier)
{
    static const char *const members[] = {"model", "workspace", "apt", "pip", "npm"};
    const json_t *settings = json_field(earlier, "settings");

    for (size_t i = 0; i < ARRAY_SIZE(members); i++)
        if (!json_field(body, members[i]) && json_field(settings, members[i]))
            json_object_set(body, members[i], json_field(settings, members[i]));
    if (json_field(settings, "isolation"))
        inherit_isolation(body, json_field(settings, "isolation"));
}

static int load_earlier(struct task_run *run, struct error *err)
{
    const struct history *history = &run->tasks->history;
    _auto_json_ json_t *summary = NULL;
    struct task_ref earlier;

    if (history_find(history, run->ref.team_id, run->request.continues, &earlier, &summary, err) <
        0)
        return err->code;
    if (slice_is(json_slice(json_field(summary, "status")), TASK_RUNNING))
        return fail(err, -ETXTBSY, "task %s is still running", earlier.id);

    int r =
        history_read_json(history, &earlier, PART_TURN, 1, EARLIER_TURNS_MAX + 1, run->turns, err);
    if (r > EARLIER_TURNS_MAX)
        return fail(err, -EFBIG, "the conversation is above %d turns; start a new task",
                    EARLIER_TURNS_MAX);
    inherit(run->body, summary);
    return r < 0 ? r : 0;
}

static int read_prompt(const json_t *body, struct slice *prompt, struct error *err)
{
    const char *text = "";

    if (json_read_text(body, "prompt", &text, err) < 0)
        return err->code;
    *prompt = slice_trim(slice_of(text));
    if (prompt->len == 0)
        return fail(err, -EINVAL, "'prompt' must say what the task is");
    if (prompt->len > PROMPT_MAX)
        return fail(err, -EFBIG, "'prompt' is above %zu KiB; send long texts as inputs",
                    PROMPT_MAX / KIB);
    return 0;
}

int task_read_request(struct task_run *run, struct error *err)
{
    static const char *const members[] = {
        "prompt", "model", "budget", "maxSteps", "cellTimeout", "continue", NULL,
    };
    struct task_request *request = &run->request;
    const struct team *team = &run->job.team;
    json_t *body = run->body;

    *request = (struct task_request){
        .model = MODEL_AUTO,
        .budget = LEDGER_UNLIMITED,
        .max_steps = DEFAULT_STEPS,
        .cell_timeout_s = DEFAULT_CELL_TIMEOUT_S,
    };
    if (job_check_members(body, "task", members, err) < 0 ||
        read_prompt(body, &request->prompt, err) < 0 ||
        json_read_text(body, "continue", &request->continues, err) < 0 ||
        (request->continues && load_earlier(run, err) < 0) ||
        json_read_text(body, "model", &request->model, err) < 0 ||
        amount_read(body, "budget", &request->budget, err) < 0 ||
        json_read_int(body, "maxSteps", 1, STEPS_MAX, &request->max_steps, err) < 0 ||
        json_read_int(body, "cellTimeout", 1, INT32_MAX, &request->cell_timeout_s, err) < 0)
        return err->code;
    if (request->budget <= 0)
        return fail(err, -EINVAL, "'budget' must be above 0");
    return job_request_parse_setting(body, team, MIN(DEFAULT_TIMEOUT_S, team->limits.timeout_s),
                                     &run->job.request, err);
}
