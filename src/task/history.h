/* What is stored of tasks: a summary each, and numbered parts of several kinds. All that a user or
 * a model wrote is sealed with the team's key, and opens only in its own place. */
#pragma once

#include "base/json.h"
#include "store/team.h"

#define TASK_ID_SIZE 21
#define TASK_RUNNING "running"
#define TASK_PART_MAX (64 * MIB)

/* Each kind is numbered from 1. */
#define PART_EVENT "event"
#define PART_TURN "turn"       /* conversation.h */
#define PART_REQUEST "request" /* sent.h */
#define PART_FILE "file"       /* results.h */
#define PART_DATA "data"

struct vault;

struct history {
    struct store *store;
    struct vault *vault;
};

struct task_ref {
    char team_id[TEAM_ID_SIZE];
    char id[TASK_ID_SIZE];
};

/* `summary` is an object with "status" and "sandboxID". */
int history_create(const struct history *history, const struct task_ref *task, const char *owner,
                   const json_t *summary, struct error *err);
/* Replaces the summary, and adds the last event in the same transaction. Then drops what is past
 * the team's limits. */
int history_conclude(const struct history *history, const struct task_ref *task,
                     const json_t *summary, const json_t *last_event, int64_t kept_bytes,
                     struct error *err);
/* -ENOENT unless the task is the team's. `ret_summary` may be NULL. */
int history_find(const struct history *history, const char *team_id, const char *id,
                 struct task_ref *ret_task, json_t **ret_summary, struct error *err);
/* Appends summaries, newest first, from after the task `after_id`, which may be "". */
int history_list(const struct history *history, const char *team_id, const char *after_id,
                 int64_t limit, json_t *summaries, struct error *err);
/* -ETXTBSY while it runs. */
int history_delete(const struct history *history, const struct task_ref *task, struct error *err);

/* Returns 1 or 0. */
int history_is_running(const struct history *history, const struct task_ref *task,
                       struct error *err);
int history_ask_cancel(const struct history *history, const struct task_ref *task,
                       struct error *err);
/* Also true if the task is gone. */
bool history_is_cancelled(const struct history *history, const struct task_ref *task);

int history_put(const struct history *history, const struct task_ref *task, const char *kind,
                int64_t number, struct slice bytes, struct error *err);
int history_put_json(const struct history *history, const struct task_ref *task, const char *kind,
                     int64_t number, const json_t *value, struct error *err);

struct history_reader {
    const char *kind;
    int64_t next, last; /* `next` advances */
    int (*take)(void *context, int64_t number, struct slice bytes, struct error *err);
    void *context;
};

/* Gives `reader` the parts that exist in its range, in order. Returns how many they were. */
int history_read(const struct history *history, const struct task_ref *task,
                 struct history_reader *reader, struct error *err);
/* The same for parts that are JSON, which it appends to the array `values`. */
int history_read_json(const struct history *history, const struct task_ref *task, const char *kind,
                      int64_t first, int64_t last, json_t *values, struct error *err);
