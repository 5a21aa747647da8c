#include "task/history.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "task/bell.h"
#include "vault/vault.h"

#define FORMAT_VERSION 1
#define TASKS_PER_TEAM 1000
#define KEPT_BYTES_PER_TEAM (2048 * MIB)
#define PARTS_AT_ONCE 16
#define SUMMARY "summary"

static char *purpose_of(const struct task_ref *task, const char *kind, int64_t number)
{
    return xasprintf("task/%s/%s/%" PRId64, task->id, kind, number);
}

static int seal(const struct history *history, const struct task_ref *task, const char *kind,
                int64_t number, struct slice plain, struct buffer *sealed, struct error *err)
{
    _auto_free_ char *purpose = purpose_of(task, kind, number);

    *sealed = BUFFER(TASK_PART_MAX);
    return vault_seal(history->vault, task->team_id, purpose, plain, sealed, err);
}

static int seal_json(const struct history *history, const struct task_ref *task, const char *kind,
                     int64_t number, const json_t *value, struct buffer *sealed, struct error *err)
{
    _auto_free_ char *text = json_to_text(value);

    return seal(history, task, kind, number, slice_of(text), sealed, err);
}

static int unseal(const struct history *history, const struct task_ref *task, const char *kind,
                  int64_t number, struct slice sealed, struct buffer *plain, struct error *err)
{
    _auto_free_ char *purpose = purpose_of(task, kind, number);

    *plain = BUFFER(sealed.len);
    return vault_unseal(history->vault, task->team_id, purpose, sealed, plain, err);
}

static int insert_part(const struct history *history, const struct task_ref *task, const char *kind,
                       int64_t number, const struct buffer *sealed, struct error *err)
{
    int r = store_run(history->store, "INSERT INTO task_parts VALUES ($1, $2, $3, $4)",
                      STORE_ARGS(STORE_TEXT(task->id), STORE_TEXT(kind), STORE_INT(number),
                                 STORE_BLOB(sealed->data, sealed->len)),
                      err);
    return r < 0 ? fail_context(err, "store the task's history") : 0;
}

int history_put(const struct history *history, const struct task_ref *task, const char *kind,
                int64_t number, struct slice bytes, struct error *err)
{
    _auto_buffer_ struct buffer sealed = {0};

    if (seal(history, task, kind, number, bytes, &sealed, err) < 0)
        return err->code;
    return insert_part(history, task, kind, number, &sealed, err);
}

int history_put_json(const struct history *history, const struct task_ref *task, const char *kind,
                     int64_t number, const json_t *value, struct error *err)
{
    _auto_free_ char *text = json_to_text(value);

    return history_put(history, task, kind, number, slice_of(text), err);
}

int history_read(const struct history *history, const struct task_ref *task,
                 struct history_reader *reader, struct error *err)
{
    int count = 0;

    for (int found = PARTS_AT_ONCE; found == PARTS_AT_ONCE; count += found) {
        _auto_rows_ struct store_rows rows = {0};

        found = store_query(history->store,
                            "SELECT number, sealed FROM task_parts WHERE task_id = $1 AND kind = $2"
                            " AND number BETWEEN $3 AND $4 ORDER BY number LIMIT $5",
                            STORE_ARGS(STORE_TEXT(task->id), STORE_TEXT(reader->kind),
                                       STORE_INT(reader->next), STORE_INT(reader->last),
                                       STORE_INT(PARTS_AT_ONCE)),
                            &rows, err);
        if (found < 0)
            return found;
        for (size_t i = 0; i < rows.count; i++) {
            const struct store_value *row = store_row(&rows, i);
            _auto_buffer_ struct buffer plain = {0};

            if (unseal(history, task, reader->kind, row[0].number, row[1].bytes, &plain, err) < 0 ||
                reader->take(reader->context, row[0].number, buffer_slice(&plain), err) < 0)
                return err->code;
            reader->next = row[0].number + 1;
        }
    }
    return count;
}

static int append_json(void *values, int64_t number, struct slice text, struct error *err)
{
    json_t *value = NULL;

    (void)number;
    return json_parse(text, &value, err) < 0 ? err->code : json_array_append_new(values, value);
}

int history_read_json(const struct history *history, const struct task_ref *task, const char *kind,
                      int64_t first, int64_t last, json_t *values, struct error *err)
{
    return history_read(history, task,
                        &(struct history_reader){kind, first, last, append_json, values}, err);
}

int history_create(const struct history *history, const struct task_ref *task, const char *owner,
                   const json_t *summary, struct error *err)
{
    _auto_buffer_ struct buffer sealed = {0};

    if (seal_json(history, task, SUMMARY, 0, summary, &sealed, err) < 0)
        return err->code;
    return store_run(
        history->store,
        "INSERT INTO tasks (id, team_id, version, owner, sandbox_id, created_ms, status, summary)"
        " VALUES ($1, $2, $3, $4, $5, $6, '" TASK_RUNNING "', $7)",
        STORE_ARGS(STORE_TEXT(task->id), STORE_TEXT(task->team_id), STORE_INT(FORMAT_VERSION),
                   STORE_TEXT(owner),
                   STORE_TEXT(json_string_value(json_field(summary, "sandboxID"))),
                   STORE_INT(clock_unix_ms()), STORE_BLOB(sealed.data, sealed.len)),
        err);
}

static int prune(const struct history *history, const char *team_id, struct error *err)
{
    static const char old_tasks[] =
        "DELETE FROM tasks WHERE team_id = $1 AND status <> '" TASK_RUNNING "' AND created_ms < ("
        "  SELECT created_ms FROM tasks WHERE team_id = $1 ORDER BY created_ms DESC"
        "  LIMIT 1 OFFSET $2)";
    static const char old_files[] =
        "DELETE FROM task_parts WHERE kind = '" PART_DATA "' AND task_id IN (SELECT id FROM ("
        "  SELECT id, SUM(kept_bytes) OVER (ORDER BY created_ms DESC) AS total"
        "  FROM tasks WHERE team_id = $1 AND kept_bytes > 0) AS sums WHERE total > $2)";

    if (store_run(history->store, old_tasks,
                  STORE_ARGS(STORE_TEXT(team_id), STORE_INT(TASKS_PER_TEAM - 1)), err) < 0)
        return err->code;
    return store_run(history->store, old_files,
                     STORE_ARGS(STORE_TEXT(team_id), STORE_INT(KEPT_BYTES_PER_TEAM)), err);
}

static int next_event_number(const struct history *history, const struct task_ref *task,
                             int64_t *ret_number, struct error *err)
{
    _auto_rows_ struct store_rows rows = {0};

    if (store_query(history->store,
                    "SELECT COALESCE(MAX(number), 0) + 1 FROM task_parts"
                    " WHERE task_id = $1 AND kind = '" PART_EVENT "'",
                    STORE_ARGS(STORE_TEXT(task->id)), &rows, err) < 0)
        return err->code;
    *ret_number = store_row(&rows, 0)->number;
    return 0;
}

int history_conclude(const struct history *history, const struct task_ref *task,
                     const json_t *summary, const json_t *last_event, int64_t kept_bytes,
                     struct error *err)
{
    _auto_buffer_ struct buffer sealed = {0}, event = {0};
    int64_t number = 0;

    if (next_event_number(history, task, &number, err) < 0 ||
        seal_json(history, task, SUMMARY, 0, summary, &sealed, err) < 0 ||
        seal_json(history, task, PART_EVENT, number, last_event, &event, err) < 0 ||
        store_begin_unsynced(history->store, err) < 0)
        return err->code;

    int r = store_run(history->store,
                      "UPDATE tasks SET status = $2, summary = $3, kept_bytes = $4 WHERE id = $1",
                      STORE_ARGS(STORE_TEXT(task->id),
                                 STORE_TEXT(json_string_value(json_field(summary, "status"))),
                                 STORE_BLOB(sealed.data, sealed.len), STORE_INT(kept_bytes)),
                      err);
    if (r >= 0)
        r = insert_part(history, task, PART_EVENT, number, &event, err);
    r = store_end(history->store, r, err);
    bell_ring(task->id);
    return r < 0 ? r : prune(history, task->team_id, err);
}

/* `row` is id, status and summary. After `areia vault reset` only the first two can be read. */
static json_t *open_summary(const struct history *history, const char *team_id,
                            const struct store_value *row, struct task_ref *ret_task)
{
    _auto_buffer_ struct buffer plain = {0};
    json_t *summary = NULL;
    struct error err;

    (void)snprintf(ret_task->team_id, sizeof ret_task->team_id, "%s", team_id);
    slice_copy(row[0].bytes, ret_task->id, sizeof ret_task->id);
    if (unseal(history, ret_task, SUMMARY, 0, row[2].bytes, &plain, &err) < 0 ||
        json_parse_object(buffer_slice(&plain), &summary, &err) < 0)
        return json_pack("{s:s, s:s, s:s}", "taskID", ret_task->id, "status", row[1].bytes.ptr,
                         "error", "its history cannot be decrypted");
    return summary;
}

int history_find(const struct history *history, const char *team_id, const char *id,
                 struct task_ref *ret_task, json_t **ret_summary, struct error *err)
{
    _auto_rows_ struct store_rows rows = {0};

    int r = store_query(history->store,
                        "SELECT id, status, summary FROM tasks WHERE id = $1 AND team_id = $2",
                        STORE_ARGS(STORE_TEXT(id), STORE_TEXT(team_id)), &rows, err);
    if (r <= 0)
        return r < 0 ? r : fail(err, -ENOENT, "there is no task '%.64s'", id);

    _auto_json_ json_t *summary = open_summary(history, team_id, store_row(&rows, 0), ret_task);
    if (ret_summary)
        *ret_summary = take_ptr(&summary);
    return 0;
}

int history_list(const struct history *history, const char *team_id, const char *after_id,
                 int64_t limit, json_t *summaries, struct error *err)
{
    _auto_rows_ struct store_rows rows = {0};
    struct task_ref task;

    int r = store_query(history->store,
                        "SELECT id, status, summary FROM tasks WHERE team_id = $1 AND ($2 = '' OR"
                        "  (created_ms, id) < (SELECT created_ms, id FROM tasks"
                        "                      WHERE id = $2 AND team_id = $1))"
                        " ORDER BY created_ms DESC, id DESC LIMIT $3",
                        STORE_ARGS(STORE_TEXT(team_id), STORE_TEXT(after_id), STORE_INT(limit)),
                        &rows, err);
    for (size_t i = 0; i < rows.count; i++)
        json_array_append_new(summaries,
                              open_summary(history, team_id, store_row(&rows, i), &task));
    return r;
}

int history_delete(const struct history *history, const struct task_ref *task, struct error *err)
{
    int r = store_run_durably(history->store,
                              "DELETE FROM tasks WHERE id = $1 AND status <> '" TASK_RUNNING "'",
                              STORE_ARGS(STORE_TEXT(task->id)), err);
    if (r <= 0)
        return r < 0 ? r : fail(err, -ETXTBSY, "task %s is running; cancel it first", task->id);

    store_purge(history->store, err); /* or else it is retried */
    return 0;
}

int history_ask_cancel(const struct history *history, const struct task_ref *task,
                       struct error *err)
{
    return store_run(history->store, "UPDATE tasks SET cancel_asked = 1 WHERE id = $1",
                     STORE_ARGS(STORE_TEXT(task->id)), err);
}

bool history_is_cancelled(const struct history *history, const struct task_ref *task)
{
    _auto_rows_ struct store_rows rows = {0};
    struct error ignored; /* the next question may get through */

    return store_query(history->store, "SELECT 1 FROM tasks WHERE id = $1 AND cancel_asked = 0",
                       STORE_ARGS(STORE_TEXT(task->id)), &rows, &ignored) == 0;
}

int history_is_running(const struct history *history, const struct task_ref *task,
                       struct error *err)
{
    _auto_rows_ struct store_rows rows = {0};

    return store_query(history->store,
                       "SELECT 1 FROM tasks WHERE id = $1 AND status = '" TASK_RUNNING "'",
                       STORE_ARGS(STORE_TEXT(task->id)), &rows, err);
}
