#include "task/task.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/random.h"
#include "base/thread.h"
#include "contract/isolation.h"
#include "job/stages.h"
#include "sandbox/lifecycle.h"
#include "sandbox/pause.h"
#include "task/run.h"

static void run_free(struct task_run **run_pointer)
{
    struct task_run *run = take_ptr(run_pointer);

    if (!run)
        return;
    job_dispose(&run->job);
    results_free(&run->results);
    buffer_wipe(&run->workspace_key);
    free(run->sent.last);
    json_decref(run->body);
    json_decref(run->summary);
    json_decref(run->turns);
    json_decref(run->images);
    free(run);
}

/* It outlives the request, so it borrows nothing from that. */
static struct task_run *run_new(const struct tasks *tasks, const struct job_cycle *job,
                                json_t *body)
{
    struct task_run *run = xcalloc(1, sizeof *run);

    *run = (struct task_run){
        .tasks = tasks,
        .body = body,
        .workspace_key = BUFFER(job->workspace_key.len),
        .job = *job,
        .audience = task_audience(run),
        .turns = json_array(),
        .images = json_array(),
        .results = {&tasks->history, &run->ref},
    };
    memcpy(run->ref.team_id, job->team.id, sizeof run->ref.team_id);
    random_text(run->ref.id, sizeof run->ref.id, RANDOM_ALPHANUMERIC);
    (void)snprintf(run->key_id, sizeof run->key_id, "%s", job->key_id);
    if (job->workspace_key.ptr && buffer_append(&run->workspace_key, job->workspace_key))
        run->job.workspace_key = buffer_slice(&run->workspace_key);
    run->job.key_id = run->key_id;
    run->job.task_id = run->ref.id;
    return run;
}

static int admit(struct task_run *run, struct error *err)
{
    struct payer payer = payer_of(run->ref.team_id, run->key_id, run->ref.id);
    const struct ledger *ledger = run->tasks->ledger;

    run->wish.name = run->request.model;
    if (task_choose_model(run, &run->first_choice, err) < 0 ||
        ledger_admit(ledger, &payer, err) < 0)
        return err->code;
    return run->request.budget == LEDGER_UNLIMITED
               ? 0
               : ledger_cap_task(ledger, &payer, run->request.budget, err);
}

static bool has_pictures(json_t *input_names)
{
    static const char *const extensions[] = {".png", ".jpg", ".jpeg", ".webp", ".gif"};
    const char *name;
    json_t *unused;

    json_object_foreach (input_names, name, unused)
        for (size_t i = 0; i < ARRAY_SIZE(extensions); i++)
            if (slice_is_nocase(slice_of(strrchr(name, '.')), extensions[i]))
                return true;
    return false;
}

static void prefer_sight(struct task_run *run)
{
    struct model_wish wish = run->wish;
    struct model_choice choice;
    struct error ignored; /* code can work on a picture that no model can see */

    run->wish.kind = MODEL_KIND_IMAGES;
    if (task_choose_model(run, &choice, &ignored) < 0) {
        run->wish = wish;
    } else if (choice.kind == MODEL_KIND_IMAGES) {
        (void)snprintf(choice.reason, sizeof choice.reason, "there is a picture among the inputs");
        run->first_choice = choice;
    }
}

static json_t *summarize(const struct task_run *run)
{
    const struct job_request *job = &run->job.request;
    const struct task_request *request = &run->request;
    json_t *settings = json_pack(
        "{s:s, s:o, s:o*, s:I, s:I, s:O*, s:O*, s:O*}", "model", request->model, "workspace",
        job->workspace ? json_string(run->job.workspace.name) : json_false(), "budget",
        request->budget == LEDGER_UNLIMITED ? NULL : amount_to_json(request->budget), "maxSteps",
        (json_int_t)request->max_steps, "timeout", (json_int_t)job->timeout_s, "apt", job->apt,
        "pip", job->pip, "npm", job->npm);

    if (run->job.sandbox->spec.isolation == ISOLATION_MICROVM)
        json_object_set_new(settings, "isolation", json_string(isolation_name(ISOLATION_MICROVM)));
    return json_pack("{s:s, s:s, s:o, s:o, s:s, s:s*, s:o}", "taskID", run->ref.id, "status",
                     TASK_RUNNING, "prompt", json_from_bytes(request->prompt), "createdAt",
                     json_from_time(clock_unix_ms()), "sandboxID", run->job.sandbox->id,
                     "continues", request->continues, "settings", settings);
}

static int record(struct task_run *run, struct error *err)
{
    const struct history *history = &run->tasks->history;

    for (size_t i = 0; i < json_array_size(run->turns); i++)
        if (history_put_json(history, &run->ref, PART_TURN, (int64_t)i + 1,
                             json_array_get(run->turns, i), err) < 0)
            return err->code;
    return task_emit(run,
                     json_pack("{s:s, s:s, s:s, s:s*}", "type", "start", "taskID", run->ref.id,
                               "sandboxID", run->job.sandbox->id, "workspace",
                               run->job.request.workspace ? run->job.workspace.name : NULL),
                     err);
}

static void *perform(void *context)
{
    _cleanup_(run_free) struct task_run *run = context;

    task_perform(run);
    return NULL;
}

int task_start(const struct tasks *tasks, const struct job_cycle *job, json_t *body,
               json_t **ret_summary, struct error *err)
{
    _cleanup_(run_free) struct task_run *run = run_new(tasks, job, body);
    struct error ignored;

    if (task_read_request(run, err) < 0 || admit(run, err) < 0 || job_prepare(&run->job, err) < 0)
        return err->code;
    if (http_client_gone(job->exchange))
        return fail(err, -ECONNRESET, "the client has left");

    /* The inputs are in the sandbox now, and need not stay in our memory. */
    run->job.request.files = NULL;
    json_object_del(body, "files");
    run->job.exchange = NULL;
    run->job.audience = &run->audience;
    run->deadline = run->job.deadline;
    /* What a customer's key protects must not be copied to where the team's key opens it. */
    run->results.keeps_copies = !run->job.request.workspace || !run->job.workspace.has_customer_key;
    if (has_pictures(run->job.input_names))
        prefer_sight(run);
    run->summary = summarize(run);
    if (history_create(&tasks->history, &run->ref, tasks->ledger->owner, run->summary, err) < 0)
        return err->code;

    _auto_json_ json_t *summary = json_deep_copy(run->summary); /* the thread changes its own */
    int r = record(run, err);
    if (r == 0 && (r = thread_start(perform, run, NULL)) < 0)
        fail_code(err, r, "start the task");
    if (r < 0) {
        task_conclude(tasks, &run->ref, run->summary, "failed", err->message, 0, &ignored);
        return r;
    }
    take_ptr(&run);
    *ret_summary = take_ptr(&summary);
    return 0;
}

static int interrupt(const struct tasks *tasks, const struct store_value *row, const char *why,
                     struct error *err)
{
    _auto_sandbox_ struct sandbox *sandbox = sandbox_find_any(tasks->sandboxes, row[2].bytes);
    _auto_json_ json_t *summary = NULL;
    struct task_ref task;

    if (sandbox)
        sandbox_dispose(tasks->sandboxes, sandbox);
    if (history_find(&tasks->history, row[1].bytes.ptr, row[0].bytes.ptr, &task, &summary, err) < 0)
        return err->code;
    return task_conclude(tasks, &task, summary, "interrupted", why, 0, err);
}

static void interrupt_all(const struct tasks *tasks, const struct store_rows *rows, const char *why)
{
    struct error err;

    for (size_t i = 0; i < rows->count; i++)
        if (interrupt(tasks, store_row(rows, i), why, &err) < 0)
            log_warning("end task %s: %s", store_row(rows, i)->bytes.ptr, err.message);
}

int tasks_recover(const struct tasks *tasks, struct error *err)
{
    _auto_rows_ struct store_rows rows = {0};

    if (store_query(tasks->history.store,
                    "SELECT id, team_id, sandbox_id FROM tasks"
                    " WHERE status = '" TASK_RUNNING "' AND owner = $1",
                    STORE_ARGS(STORE_TEXT(tasks->ledger->owner)), &rows, err) < 0)
        return err->code;
    interrupt_all(tasks, &rows,
                  "a restart of the server cut the task off; only what ran was charged");
    return 0;
}

int tasks_orphan(struct store *store, const char *node_id, struct error *err)
{
    return store_run(store,
                     "UPDATE tasks SET owner = '' WHERE status = '" TASK_RUNNING "' AND owner = $1",
                     STORE_ARGS(STORE_TEXT(node_id)), err);
}

int tasks_end_orphans(const struct tasks *tasks, struct error *err)
{
    _auto_rows_ struct store_rows rows = {0};

    if (store_query(tasks->history.store,
                    "UPDATE tasks SET owner = $1 WHERE status = '" TASK_RUNNING "' AND owner = ''"
                    " RETURNING id, team_id, sandbox_id",
                    STORE_ARGS(STORE_TEXT(tasks->ledger->owner)), &rows, err) < 0)
        return err->code;
    interrupt_all(tasks, &rows, "the task's node died; only what ran was charged");
    return 0;
}
