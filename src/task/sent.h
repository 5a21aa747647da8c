/* The bodies that went to providers. Each repeats most of the one before it, so only the rest is
 * stored. */
#pragma once

#include "task/history.h"

/* It starts zeroed. */
struct sent_log {
    int64_t count;
    char *last;
};

/* Returns the body's size. */
int sent_add(const struct history *history, const struct task_ref *task, struct sent_log *log,
             const json_t *body, struct error *err);
/* Fills the empty `body` with that of request `number`, or is -ENOENT. */
int sent_read(const struct history *history, const struct task_ref *task, int64_t number,
              struct buffer *body, struct error *err);
