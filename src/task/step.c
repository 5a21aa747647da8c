/* One step of a task: the model replies, and the cells in its reply run. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "job/cell.h"
#include "job/events.h"
#include "job/stages.h"
#include "task/conversation.h"
#include "task/reply.h"
#include "task/run.h"

#define TEXT_INTERVAL_MS 40
#define FAILURES_PER_ESCALATION 2

struct asking {
    struct task_run *run;
    struct buffer text; /* what has arrived since the last event */
    int64_t next_event;
    struct error stop; /* why we cancelled the call */
};

static void flush_text(struct asking *asking)
{
    if (asking->text.len == 0 || asking->stop.code < 0)
        return;
    task_emit(asking->run,
              json_pack("{s:s, s:o}", "type", "text", "text",
                        json_from_bytes(buffer_slice(&asking->text))),
              &asking->stop);
    buffer_clear(&asking->text);
    asking->next_event = deadline_in(TEXT_INTERVAL_MS);
}

static bool is_cancelled(void *context)
{
    struct asking *asking = context;

    if (clock_now_ms() >= asking->next_event)
        flush_text(asking);
    return asking->stop.code < 0 || job_check_in(&asking->run->job, &asking->stop) < 0;
}

static bool on_delta(const json_t *delta, const struct model_choice *choice, void *context)
{
    struct asking *asking = context;

    (void)choice;
    buffer_append(&asking->text, json_slice(json_field(delta, "content")));
    return !is_cancelled(asking);
}

static int note_model(struct task_run *run, const struct model_choice *choice, struct error *err)
{
    if (strcmp(run->model, choice->name) == 0)
        return 0;
    /* Only that one says why the task is of its kind, which is fixed from then on. */
    if (!*run->model && strcmp(run->first_choice.name, choice->name) == 0)
        choice = &run->first_choice;
    memcpy(run->model, choice->name, sizeof run->model);
    json_object_set_new(run->summary, "model", json_string(run->model));
    return task_emit(run,
                     json_pack("{s:s, s:s, s:o}", "type", "model", "model", run->model, "reason",
                               json_from_bytes(slice_of(choice->reason))),
                     err);
}

static void on_send(const json_t *sent, const struct model_choice *choice, void *context)
{
    struct asking *asking = context;
    struct task_run *run = asking->run;

    int size = sent_add(&run->tasks->history, &run->ref, &run->sent, sent, &asking->stop);
    if (size >= 0 && note_model(run, choice, &asking->stop) == 0)
        task_emit(run,
                  json_pack("{s:s, s:I, s:I, s:s, s:i}", "type", "request", "number",
                            (json_int_t)run->sent.count, "step", (json_int_t)run->step, "model",
                            choice->name, "bytes", size),
                  &asking->stop);
}

static int ask(struct task_run *run, const struct model_choice *model, struct model_reply *reply,
               struct error *err)
{
    bool has_new_images = run->images_step == run->step - 1;
    _auto_json_ json_t *body =
        conversation_render(run->turns, has_new_images ? run->images : NULL, model);
    struct asking asking = {run, BUFFER(TASK_PART_MAX)};
    const struct model_request request = {
        .team_id = run->ref.team_id,
        .key_id = run->key_id,
        .task_id = run->ref.id,
        .wish = run->wish,
        .body = body,
        .on_delta = on_delta,
        .on_send = on_send,
        .is_cancelled = is_cancelled,
        .context = &asking,
    };

    int r = model_call(run->tasks->models, &request, reply, err);
    flush_text(&asking);
    buffer_free(&asking.text);
    if (asking.stop.code == 0)
        return r;
    *err = asking.stop;
    return err->code;
}

/* Returns 1 if it failed in a way that the model can mend. */
static int execute(struct task_run *run, struct slice code, struct excerpt *output,
                   struct error *err)
{
    struct job_cycle *job = &run->job;

    run->excerpt = output;
    job->deadline = MIN(run->deadline, deadline_in(run->request.cell_timeout_s * 1000));
    int r = job_cell_run(job, code, err);
    job->deadline = run->deadline;
    run->excerpt = NULL;

    if (r == -ETIME && clock_now_ms() < run->deadline) {
        _auto_free_ char *text = xasprintf("the cell was interrupted at its limit of %" PRId64 " s",
                                           run->request.cell_timeout_s);
        excerpt_add(output, slice_of(text));
        return job_notice(job, err, "%s", text) ?: 1;
    }
    if (r == -EFBIG) {
        excerpt_add(output, slice_of(err->message));
        return 1;
    }
    return r < 0 ? r : r > 0;
}

/* As execute(), and sets the cell's "output". */
static int run_cell(struct task_run *run, json_t *cell, struct error *err)
{
    json_t *code = json_field(cell, "code");
    struct excerpt output = {0};

    if (!code) {
        json_object_set(cell, "output", json_field(cell, "problem"));
        return job_notice(&run->job, err, "told the model: %s",
                          json_string_value(json_field(cell, "problem")))
                   ?: 1;
    }
    if (task_emit(run,
                  json_pack("{s:s, s:I, s:O}", "type", "code", "step", (json_int_t)run->step,
                            "code", code),
                  err) < 0)
        return err->code;

    int r = execute(run, json_slice(code), &output, err);
    if (r < 0)
        return r;
    if (output.total == 0)
        excerpt_add(&output, slice_of(r ? "[failed without output]" : "[no output]"));
    json_object_set_new(cell, "output", excerpt_to_json(&output));
    return task_emit(run,
                     json_pack("{s:s, s:b, s:O}", "type", "result", "ok", r == 0, "output",
                               json_field(cell, "output")),
                     err)
               ?: r;
}

/* Every cell gets an output, as a provider refuses a call without one. */
static int run_cells(struct task_run *run, const json_t *cells, struct error *err)
{
    int r = 0;

    for (size_t i = 0; i < json_array_size(cells); i++) {
        json_t *cell = json_array_get(cells, i);

        json_object_set_new(cell, "output",
                            json_string(r ? "Not run: an earlier cell failed." : "Stopped."));
        if (r == 0)
            r = run_cell(run, cell, err);
    }
    return r;
}

/* None for a final answer. */
static json_t *find_cells(const struct task_run *run, const struct model_choice *model,
                          const struct model_reply *reply)
{
    struct slice text = slice_trim(json_slice(json_field(reply->message, "content")));
    json_t *cells = reply_calls(reply->message);

    /* A small model may ignore its tools from the start. Later, a block is part of the answer. */
    if (json_array_size(cells) == 0 && (!model->has_tools || !run->has_used_tools)) {
        json_decref(cells);
        cells = reply_fences(text);
    }
    const char *problem = strcmp(reply->finish_reason, "length") == 0
                              ? "Your reply was cut off. Send a shorter one."
                          : text.len == 0 ? "Your reply was empty. Run code, or answer."
                                          : NULL;
    if (json_array_size(cells) == 0 && problem)
        json_array_append_new(cells, json_pack("{s:s}", "problem", problem));
    return cells;
}

int task_add_turn(struct task_run *run, json_t *turn, struct error *err)
{
    json_array_append_new(run->turns, turn);
    return history_put_json(&run->tasks->history, &run->ref, PART_TURN,
                            (int64_t)json_array_size(run->turns), turn, err);
}

/* model_call() cannot try again once a reply has begun, nor turn to a model of other abilities. */
static int forgive_lost_reply(struct task_run *run, struct error *err)
{
    struct error cause = *err;

    if ((cause.code != -EREMOTEIO && cause.code != -EDQUOT) || run->has_lost_reply)
        return cause.code;
    run->has_lost_reply = true;
    return job_notice(&run->job, err, "asking again: %s", cause.message) ?: 1;
}

int task_step(struct task_run *run, struct error *err)
{
    _auto_model_reply_ struct model_reply reply = {0};
    struct model_choice model;
    struct error storing;

    run->step++;
    if (job_check_in(&run->job, err) < 0 || task_choose_model(run, &model, err) < 0 ||
        task_emit(run, json_pack("{s:s, s:I}", "type", "step", "step", (json_int_t)run->step),
                  err) < 0)
        return err->code;
    if (ask(run, &model, &reply, err) < 0)
        return forgive_lost_reply(run, err);
    run->has_lost_reply = false;
    if (strcmp(reply.finish_reason, "content_filter") == 0)
        return fail(err, -EPERM, "the provider's content filter stopped the model");

    run->has_used_tools |= json_array_size(json_field(reply.message, "tool_calls")) > 0;
    json_t *cells = find_cells(run, &model, &reply);
    int r = run_cells(run, cells, err);
    if (task_add_turn(run, json_pack("{s:O, s:o}", "message", reply.message, "cells", cells),
                      r < 0 ? &storing : err) < 0 ||
        r < 0)
        return err->code;

    run->failures = r > 0 ? run->failures + 1 : 0;
    if (r > 0 && run->failures % FAILURES_PER_ESCALATION == 0)
        run->wish.escalation++;
    if (json_array_size(cells) > 0)
        return 1;
    return task_emit(
        run,
        json_pack("{s:s, s:O}", "type", "answer", "text", json_field(reply.message, "content")),
        err);
}

/* By the user's words alone: the output of cells must not change the model. */
int task_choose_model(struct task_run *run, struct model_choice *ret_model, struct error *err)
{
    _auto_json_ json_t *messages =
        json_pack("[{s:s, s:o}]", "role", "user", "content", json_from_bytes(run->request.prompt));

    if (model_choose(run->tasks->models, &run->wish, messages, ret_model, err) < 0)
        return err->code;
    run->wish.kind = ret_model->kind;
    return 0;
}
