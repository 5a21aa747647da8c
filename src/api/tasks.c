/* The routes of tasks. */
#include <errno.h>
#include <stdio.h>

#include "api/job.h"
#include "base/clock.h"
#include "http/events.h"
#include "task/bell.h"
#include "task/results.h"
#include "task/sent.h"
#include "task/task.h"

/* Another gateway's task rings no bell here. */
#define FOLLOW_POLL_MS 500
#define PING_MS 15000

static int find_task(struct api_call *call, struct task_ref *ret_task, json_t **ret_summary,
                     struct error *err)
{
    return history_find(&call->tasks->history, call->team.id, call->arguments[0], ret_task,
                        ret_summary, err);
}

static int read_number(const char *text, int64_t min, int64_t *ret_number, struct error *err)
{
    return slice_to_int(slice_of(text), min, INT32_MAX, ret_number)
               ? 0
               : fail(err, -EINVAL, "'%.64s' is not a number that this task gave", text);
}

static int create_task(struct api_call *call, struct error *err)
{
    struct job_cycle job = job_route_begin(call);
    _auto_json_ json_t *body = NULL;

    if (job_route_read(&job, &body, err) < 0 ||
        task_start(call->tasks, &job, take_ptr(&body), &call->reply, err) < 0)
        return err->code;
    api_respond(call, 201);
    return 0;
}

static int list_tasks(struct api_call *call, struct error *err)
{
    _auto_json_ json_t *summaries = json_array();
    const char *after = "";
    int64_t limit = API_PAGE_MAX;

    if (json_read_int(call->query, "limit", 1, API_PAGE_MAX, &limit, err) < 0 ||
        json_read_text(call->query, "nextToken", &after, err) < 0 ||
        history_list(&call->tasks->history, call->team.id, after, limit + 1, summaries, err) < 0)
        return err->code;
    if (json_array_remove(summaries, (size_t)limit) == 0)
        slice_copy(json_slice(json_field(json_array_get(summaries, (size_t)limit - 1), "taskID")),
                   call->next_token, sizeof call->next_token);
    call->reply = take_ptr(&summaries);
    return 0;
}

static int get_task(struct api_call *call, struct error *err)
{
    struct task_ref task;

    return find_task(call, &task, NULL, err)
               ?: task_describe(call->tasks, &task, &call->reply, err);
}

static int cancel_task(struct api_call *call, struct error *err)
{
    struct task_ref task;

    return find_task(call, &task, NULL, err)
               ?: history_ask_cancel(&call->tasks->history, &task, err);
}

static int delete_task(struct api_call *call, struct error *err)
{
    struct task_ref task;

    return find_task(call, &task, NULL, err) ?: history_delete(&call->tasks->history, &task, err);
}

static int send_event(void *exchange, int64_t number, struct slice text, struct error *err)
{
    return http_event(exchange, NULL, number, text) < 0 ? fail(err, -EPIPE, "the client has left")
                                                        : 0;
}

static int follow_task(struct api_call *call, struct error *err)
{
    const struct history *history = &call->tasks->history;
    struct history_reader reader = {PART_EVENT, 0, INT64_MAX, send_event, call->exchange};
    struct slice last_seen = http_header(call->exchange, "Last-Event-ID");
    _auto_free_ char *after =
        slice_dup(last_seen.len ? last_seen : json_slice(json_field(call->query, "after")));
    struct task_ref task;

    if (find_task(call, &task, NULL, err) < 0 ||
        (*after && read_number(after, 0, &reader.next, err) < 0))
        return err->code;
    reader.next++;
    http_events_start(call->exchange);

    for (int64_t next_ping = deadline_in(PING_MS); !http_client_gone(call->exchange);) {
        uint64_t rings = bell_count(task.id);
        /* In this order, because the last event is stored with the end. */
        int running = history_is_running(history, &task, err);
        int r = running < 0 ? running : history_read(history, &task, &reader, err);

        if (r < 0 || !running)
            return r < 0 && r != -EPIPE ? r : 0;
        if (clock_now_ms() >= next_ping) {
            http_events_ping(call->exchange);
            next_ping = deadline_in(PING_MS);
        }
        bell_wait(task.id, rings, deadline_in(FOLLOW_POLL_MS));
    }
    return 0;
}

static int get_file(struct api_call *call, struct error *err)
{
    _auto_json_ json_t *summary = NULL;
    struct task_ref task;
    int64_t number;

    if (find_task(call, &task, &summary, err) < 0 ||
        read_number(call->arguments[1], 1, &number, err) < 0)
        return err->code;

    const struct result_download download = {
        .history = &call->tasks->history,
        .task = &task,
        .workspaces = call->workspaces,
        .workspace = json_string_value(json_field(json_field(summary, "settings"), "workspace")),
        .workspace_key = call->workspace_key,
        .exchange = call->exchange,
    };
    return results_send(&download, number, err);
}

static int get_request(struct api_call *call, struct error *err)
{
    _auto_buffer_ struct buffer body = BUFFER(TASK_PART_MAX);
    struct task_ref task;
    int64_t number;

    if (find_task(call, &task, NULL, err) < 0 ||
        read_number(call->arguments[1], 1, &number, err) < 0 ||
        sent_read(&call->tasks->history, &task, number, &body, err) < 0)
        return err->code;
    http_respond(call->exchange, 200, "application/json", buffer_slice(&body));
    return 0;
}

const struct api_route task_routes[] = {
    {"POST", TASKS_PATH, .serve = create_task},
    {"GET", TASKS_PATH, 200, list_tasks},
    {"GET", TASKS_PATH "/{}", 200, get_task},
    {"DELETE", TASKS_PATH "/{}", 204, delete_task},
    {"POST", TASKS_PATH "/{}/cancel", 204, cancel_task},
    {"GET", TASKS_PATH "/{}/events", .serve = follow_task},
    {"GET", TASKS_PATH "/{}/files/{}", .serve = get_file},
    {"GET", TASKS_PATH "/{}/requests/{}", .serve = get_request},
    {0},
};
