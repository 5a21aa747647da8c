#include "mcp/calls.h"

#include <errno.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/queue.h>

#include "base/clock.h"
#include "base/thread.h"
#include "job/stages.h"
#include "mcp/tool.h"

struct running_call {
    struct tool_call call; /* first, so that the audience's context is a pointer to either */
    const struct mcp_client *client;
    const json_t *request_id;
    atomic_bool is_cancelled;
    LIST_ENTRY(running_call) link;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, running_call) running_calls;

static bool is_of_session(const struct running_call *running, const struct mcp_session *session)
{
    return strcmp(running->call.session->id, session->id) == 0;
}

static bool enlist(struct running_call *running)
{
    const struct running_call *other;
    size_t count = 0;
    WITH_LOCK(&lock);

    LIST_FOREACH (other, &running_calls, link)
        count += is_of_session(other, running->call.session);
    if (count < MCP_CALLS_PER_SESSION)
        LIST_INSERT_HEAD(&running_calls, running, link);
    return count < MCP_CALLS_PER_SESSION;
}

static void strike_off(struct running_call *running)
{
    WITH_LOCK(&lock);

    LIST_REMOVE(running, link);
}

void calls_cancel(const struct mcp_session *session, const json_t *request_id)
{
    struct running_call *running;
    WITH_LOCK(&lock);

    LIST_FOREACH (running, &running_calls, link)
        if (is_of_session(running, session) &&
            (!request_id || json_equal(running->request_id, request_id)))
            running->is_cancelled = true;
}

static int take_event(void *context, json_t *event, struct error *err)
{
    struct tool_call *call = context;

    (void)err;
    if (call->take_event)
        call->take_event(call->context, event);
    return 0;
}

static int check_in(void *context, struct error *err)
{
    const struct running_call *running = context;

    if (running->call.is_tidying_up)
        return 0;
    if (running->is_cancelled || !running->client->is_waiting(running->client->context))
        return fail(err, -ECANCELED, "the call was cancelled");
    return 0;
}

static int run(const struct tool *tool, struct running_call *running, struct error *err)
{
    const struct job_audience audience = {take_event, .check_in = check_in, .context = running};
    struct job_cycle *job = running->call.job;

    if (tool_check_arguments(tool, running->call.arguments, err) < 0)
        return err->code;
    if (!enlist(running))
        return fail(err, -EBUSY, "a session runs at most %d calls at once", MCP_CALLS_PER_SESSION);

    job->audience = &audience;
    job->request.timeout_s = TOOL_DEFAULT_TIMEOUT_S;
    job->deadline = deadline_in(1000 * job->request.timeout_s);
    int r = tool->run(&running->call, err);
    job->audience = NULL;
    strike_off(running);

    _auto_sandbox_ struct sandbox *sandbox = job->sandbox;
    if (r == -ETIME)
        fail(err, r, "it was stopped at its timeout of %" PRId64 " s", job->request.timeout_s);
    else if (r < 0 && sandbox)
        job_explain(job, err);
    job->sandbox = NULL;
    return r;
}

json_t *calls_perform(struct mcp_session *session, const struct mcp_message *request,
                      const struct mcp_client *client)
{
    struct slice name = json_slice(json_field(request->params, "name"));
    const struct tool *tool = tool_find(name);
    _auto_json_ json_t *content = json_array();
    json_t *arguments = NULL;
    struct error err;

    if (!tool)
        return rpc_failure(request->id, RPC_INVALID_PARAMS, "there is no tool '%.*s'",
                           SLICE_ARG(name));
    if (json_read_object(request->params, "arguments", &arguments, &err) < 0)
        return rpc_failure(request->id, RPC_INVALID_PARAMS, "%s", err.message);

    struct running_call running = {
        {session, &session->job, arguments, content}, client, request->id};
    int r = run(tool, &running, &err);
    if (r == -ECANCELED)
        return NULL;
    if (r < 0)
        tool_say(&running.call, "Error: %s", err.message);
    if (json_array_size(content) == 0)
        tool_say(&running.call, "[no output]");
    return rpc_result(request->id, json_pack("{s:O, s:b}", "content", content, "isError",
                                             r < 0 || running.call.has_failed));
}
