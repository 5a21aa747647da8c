/* A task is a job whose program a model writes, cell by cell. It runs in a thread of its own and
 * reports to its history, so clients may come and go. All calls are safe from any thread. */
#pragma once

#include "job/job.h"
#include "ledger/ledger.h"
#include "task/history.h"

#define TASKS_PATH "/areia/v1/tasks"

struct models;

struct tasks {
    struct history history;
    struct sandboxes *sandboxes;
    struct models *models;
    const struct ledger *ledger;
};

/* At a gateway's start: ends the tasks that it ran before, and their sandboxes. */
int tasks_recover(const struct tasks *tasks, struct error *err);
/* In a cluster: the first marks the running tasks of a dead node, and may be in a transaction. The
 * second ends those that are marked, each on one node. */
int tasks_orphan(struct store *store, const char *node_id, struct error *err);
int tasks_end_orphans(const struct tasks *tasks, struct error *err);

/* Makes the sandbox, puts the inputs in, and starts the thread. `job` is as its caller must set it,
 * without the request. Takes over `body`. */
int task_start(const struct tasks *tasks, const struct job_cycle *job, json_t *body,
               json_t **ret_summary, struct error *err);

/* The summary, with the answer, the steps, the code and the files so far. */
int task_describe(const struct tasks *tasks, const struct task_ref *task, json_t **ret_description,
                  struct error *err);
/* What has been charged. */
json_t *task_usage(const struct tasks *tasks, const struct task_ref *task);
