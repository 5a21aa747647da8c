/* A task while it runs. Private to this folder, and used by one thread at a time. */
#pragma once

#include "model/model.h"
#include "task/excerpt.h"
#include "task/results.h"
#include "task/sent.h"
#include "task/task.h"

/* It borrows from the JSON that it was read from. */
struct task_request {
    struct slice prompt;
    const char *model, *continues; /* the second may be NULL */
    int64_t budget, max_steps, cell_timeout_s;
};

struct task_run {
    const struct tasks *tasks;
    struct task_ref ref;
    char key_id[API_KEY_ID_SIZE];
    json_t *body, *summary;
    struct buffer workspace_key;
    struct task_request request;
    struct job_cycle job;
    struct job_audience audience;

    json_t *turns;  /* as in conversation.h */
    json_t *images; /* the latest that a step showed */
    struct model_wish wish;
    struct model_choice first_choice;
    struct sent_log sent;
    struct results results;
    int64_t step, images_step, deadline;
    char model[MODEL_NAME_SIZE];
    int failures; /* of the latest steps, in a row */
    bool has_used_tools, has_lost_reply;

    int64_t event_count, next_cancel_check;
    size_t shown_bytes; /* of output and images in the events */
    bool is_cancelled, is_winding_up;
    struct buffer *capture;  /* if it is set, takes the standard output, and no event does */
    struct excerpt *excerpt; /* if it is set, takes all output too */
};

/* request.c. Also loads the conversation that it continues. */
int task_read_request(struct task_run *run, struct error *err);

/* report.c. task_emit() frees `event`. */
int task_emit(struct task_run *run, json_t *event, struct error *err);
struct job_audience task_audience(struct task_run *run);

/* step.c. One call of the model, and its cells. Returns 1 if there is more to do. */
int task_step(struct task_run *run, struct error *err);
int task_choose_model(struct task_run *run, struct model_choice *ret_model, struct error *err);
/* Frees `turn`. */
int task_add_turn(struct task_run *run, json_t *turn, struct error *err);

/* loop.c. From the inputs in place to the end in the history. */
void task_perform(struct task_run *run);
/* Sets the outcome in `summary`, and stores it with the last event. `error` may be NULL. */
int task_conclude(const struct tasks *tasks, const struct task_ref *task, json_t *summary,
                  const char *status, const char *error, int64_t kept_bytes, struct error *err);
