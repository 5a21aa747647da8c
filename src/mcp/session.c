#include "mcp/session.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "job/stages.h"
#include "sandbox/lifecycle.h"
#include "sandbox/pause.h"

#define SESSION_ARGS(session, ...) \
    STORE_ARGS(STORE_TEXT((session)->job.team.id), STORE_TEXT((session)->id), ##__VA_ARGS__)

static int fail_unknown(struct error *err)
{
    return fail(err, -ENOENT, "the MCP session has ended; initialize a new one");
}

static int kill_sandbox(const struct mcp_session *session, struct slice id, struct error *err)
{
    _auto_sandbox_ struct sandbox *sandbox = sandbox_find_any(session->job.sandboxes, id);

    int r = sandbox ? sandbox_kill(session->job.sandboxes, sandbox, err) : 0;
    return r == -ESRCH ? 0 : r;
}

/* `deletion` gives the ids of the sandboxes of the sessions that it deletes. */
static int end_sessions(const struct mcp_session *session, const char *deletion, struct error *err)
{
    _auto_rows_ struct store_rows ended = {0};

    int r = store_query(session->store, deletion,
                        SESSION_ARGS(session, STORE_INT(MCP_SESSIONS_PER_TEAM)), &ended, err);
    for (size_t i = 0; r >= 0 && i < ended.count; i++)
        r = kill_sandbox(session, store_row(&ended, i)->bytes, err);
    return MIN(r, 0);
}

static int insert(struct mcp_session *session, struct error *err)
{
    int r = store_run(session->store,
                      "INSERT INTO mcp_sessions (team_id, id, used_ms, sandbox_id, recipe)"
                      " VALUES ($1, $2, $3, '', '{}')"
                      " ON CONFLICT (team_id, id) DO UPDATE SET used_ms = $3",
                      SESSION_ARGS(session, STORE_INT(clock_unix_ms())), err);
    return MIN(r, 0);
}

int session_open(struct mcp_session *session, struct error *err)
{
    random_text(session->id, sizeof session->id, RANDOM_HEX);
    return insert(session, err)
               ?: end_sessions(session,
                               "DELETE FROM mcp_sessions WHERE team_id = $1 AND id <> $2 AND"
                               " used_ms <= (SELECT used_ms FROM mcp_sessions WHERE team_id = $1"
                               "             ORDER BY used_ms DESC LIMIT 1 OFFSET $3)"
                               " RETURNING sandbox_id",
                               err);
}

int session_open_shared(struct mcp_session *session, struct error *err)
{
    (void)snprintf(session->id, sizeof session->id, "key-%s", session->job.key_id);
    return insert(session, err);
}

int session_resume(struct mcp_session *session, struct slice id, struct error *err)
{
    if (id.len != sizeof session->id - 1 || !slice_copy(id, session->id, sizeof session->id) ||
        strspn(session->id, RANDOM_HEX) != id.len)
        return fail_unknown(err);

    int r = store_run(session->store,
                      "UPDATE mcp_sessions SET used_ms = $3 WHERE team_id = $1 AND id = $2",
                      SESSION_ARGS(session, STORE_INT(clock_unix_ms())), err);
    return r == 0 ? fail_unknown(err) : MIN(r, 0);
}

int session_end(struct mcp_session *session, struct error *err)
{
    return end_sessions(
        session, "DELETE FROM mcp_sessions WHERE team_id = $1 AND id = $2 RETURNING sandbox_id",
        err);
}

enum {
    COLUMN_SANDBOX,
    COLUMN_RECIPE
};

static int load(const struct mcp_session *session, struct store_rows *ret_row, struct error *err)
{
    int r = store_query(session->store,
                        "SELECT sandbox_id, recipe FROM mcp_sessions"
                        " WHERE team_id = $1 AND id = $2",
                        SESSION_ARGS(session), ret_row, err);
    return r == 0 ? fail_unknown(err) : MIN(r, 0);
}

static int64_t lifetime_s(const struct mcp_session *session, int64_t busy_s)
{
    return MIN(busy_s + 60 * (int64_t)MCP_IDLE_MINUTES, session->job.team.limits.timeout_s);
}

/* Puts a new sandbox in the place of `old_id`. -EEXIST if another call was faster. */
static int launch(struct mcp_session *session, struct slice old_id, json_t *recipe, int64_t busy_s,
                  struct error *err)
{
    struct job_cycle *job = &session->job;
    _auto_free_ char *recipe_text = json_to_text(recipe);

    job->request = (struct job_request){.language = job_python, .sandbox = recipe, .timeout_s = 1};
    int r = job_launch(job, lifetime_s(session, busy_s), err);
    job->request.sandbox = NULL;
    if (r < 0)
        return r;
    sandbox_set_saving(job->sandbox, SAVING_NONE);

    r = store_run(session->store,
                  "UPDATE mcp_sessions SET sandbox_id = $4, recipe = $5"
                  " WHERE team_id = $1 AND id = $2 AND sandbox_id = $3",
                  SESSION_ARGS(session, STORE_TEXT(old_id.ptr), STORE_TEXT(job->sandbox->id),
                               STORE_TEXT(recipe_text)),
                  err);
    if (r > 0)
        return 0;
    job_dispose(job);
    return r ?: fail(err, -EEXIST, "another call has just changed the session's sandbox");
}

/* -ESRCH if it has ended. One that was paused, as for lack of credits, goes on. */
static int hold_on_to(struct job_cycle *job, struct slice id, int64_t seconds, struct error *err)
{
    _auto_sandbox_ struct sandbox *sandbox = sandbox_find_any(job->sandboxes, id);
    const struct resume_request request = {
        .team = &job->team,
        .key_id = job->key_id,
        .timeout_s = seconds,
        .workspace_key = job->workspace_key,
    };

    if (!sandbox)
        return -ESRCH;
    if (sandbox_resume(job->sandboxes, sandbox, &request, err) < 0)
        return err->code;
    job->sandbox = take_ptr(&sandbox);
    return 0;
}

static int try_to_use_sandbox(struct mcp_session *session, int64_t busy_s, struct error *err)
{
    _auto_rows_ struct store_rows row = {0};
    _auto_json_ json_t *recipe = NULL;

    if (load(session, &row, err) < 0)
        return err->code;

    struct slice id = row.cells[COLUMN_SANDBOX].bytes;
    int r = hold_on_to(&session->job, id, lifetime_s(session, busy_s), err);
    if (r != -ESRCH)
        return r;
    return json_parse_object(row.cells[COLUMN_RECIPE].bytes, &recipe, err)
               ?: launch(session, id, recipe, busy_s, err) ?: id.len > 0;
}

int session_use_sandbox(struct mcp_session *session, int64_t busy_s, struct error *err)
{
    int r = try_to_use_sandbox(session, busy_s, err);

    return r == -EEXIST ? try_to_use_sandbox(session, busy_s, err) : r;
}

int session_stop_sandbox(struct mcp_session *session, struct error *err)
{
    _auto_rows_ struct store_rows row = {0};

    if (load(session, &row, err) < 0 || kill_sandbox(session, row.cells->bytes, err) < 0)
        return err->code;

    int r = store_run(session->store,
                      "UPDATE mcp_sessions SET sandbox_id = '', recipe = '{}'"
                      " WHERE team_id = $1 AND id = $2 AND sandbox_id = $3",
                      SESSION_ARGS(session, row.cells[COLUMN_SANDBOX]), err);
    return MIN(r, 0);
}

int session_replace_sandbox(struct mcp_session *session, json_t *recipe, struct error *err)
{
    _auto_rows_ struct store_rows row = {0};

    if (load(session, &row, err) < 0)
        return err->code;

    struct slice old_id = row.cells[COLUMN_SANDBOX].bytes;
    return launch(session, old_id, recipe, 0, err) ?: kill_sandbox(session, old_id, err);
}
