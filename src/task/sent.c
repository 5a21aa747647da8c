#include "task/sent.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* A part is "COUNT REST": how many bytes it shares with the body before it, and what follows. */
int sent_add(const struct history *history, const struct task_ref *task, struct sent_log *log,
             const json_t *body, struct error *err)
{
    _auto_free_ char *text = json_to_text(body);
    size_t shared = 0;

    while (log->last && text[shared] && text[shared] == log->last[shared])
        shared++;
    _auto_free_ char *part = xasprintf("%zu %s", shared, text + shared);
    if (history_put(history, task, PART_REQUEST, log->count + 1, slice_of(part), err) < 0)
        return err->code;

    log->count++;
    free(log->last);
    log->last = take_ptr(&text);
    return (int)strlen(log->last);
}

static int apply(void *context, int64_t number, struct slice part, struct error *err)
{
    struct buffer *body = context;
    struct slice count;
    int64_t shared;

    if (!slice_take_until(&part, ' ', &count) ||
        !slice_to_int(count, 0, (int64_t)body->len, &shared))
        return fail(err, -EBADMSG, "request %" PRId64 " is damaged", number);
    body->len = (size_t)shared;
    return buffer_append(body, part) ? 0 : fail(err, -EFBIG, "the request is too large");
}

int sent_read(const struct history *history, const struct task_ref *task, int64_t number,
              struct buffer *body, struct error *err)
{
    int r = history_read(history, task,
                         &(struct history_reader){PART_REQUEST, 1, number, apply, body}, err);

    if (r >= 0 && r != number)
        return fail(err, -ENOENT, "task %s has no request %" PRId64, task->id, number);
    return r < 0 ? r : 0;
}
