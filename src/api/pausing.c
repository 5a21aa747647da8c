/* The routes that pause a sandbox, and that connect to one whether it is paused or not. */
#include <errno.h>

#include "api/render.h"
#include "api/route.h"
#include "sandbox/pause.h"
#include "sandbox/request.h"

#define RESUME_TIMEOUT_S 15
#define CONNECT_TIMEOUT_S 300

static int pause_sandbox(struct api_call *call, struct error *err)
{
    _auto_sandbox_ struct sandbox *sandbox = NULL;
    bool keeps_memory = true;

    if (api_find_any_sandbox(call, &sandbox, err) < 0 ||
        json_read_bool(call->body, "memory", &keeps_memory, err) < 0)
        return err->code;
    return sandbox_pause(call->sandboxes, sandbox, keeps_memory, err);
}

static int check_same_size(const json_t *body, const char *key, int64_t actual, struct error *err)
{
    int64_t wanted = actual;

    int r = json_read_int(body, key, 1, INT32_MAX, &wanted, err);
    if (r >= 0 && wanted != actual)
        return fail(err, -EINVAL, "'%s' is not supported here: a sandbox keeps its size", key);
    return r;
}

/* Returns 1 if it was paused, and 0 if not. */
static int make_run(struct api_call *call, const struct sandbox *sandbox, int64_t timeout_s,
                    struct error *err)
{
    bool keeps_memory = true;

    if (json_read_bool(call->body, "memory", &keeps_memory, err) < 0 ||
        check_same_size(call->body, "cpuCount", sandbox->spec.size.cpu, err) < 0 ||
        check_same_size(call->body, "memoryMB", sandbox->spec.size.memory_mb, err) < 0 ||
        sandbox_read_timeout(call->body, "timeout", &call->team, &timeout_s, err) < 0)
        return err->code;

    const struct resume_request request = {
        .team = &call->team,
        .key_id = call->key_id,
        .timeout_s = timeout_s,
        .drops_memory = !keeps_memory,
        .workspace_key = call->workspace_key,
    };
    int r = sandbox_resume(call->sandboxes, sandbox, &request, err);
    if (r >= 0)
        call->reply = render_sandbox(sandbox, call->domain);
    return r;
}

static int connect_sandbox(struct api_call *call, struct error *err)
{
    _auto_sandbox_ struct sandbox *sandbox = NULL;

    if (api_read_body(call, err) < 0 || api_find_any_sandbox(call, &sandbox, err) < 0)
        return err->code;
    int r = make_run(call, sandbox, CONNECT_TIMEOUT_S, err);
    if (r >= 0)
        api_respond(call, r > 0 ? 201 : 200);
    return r;
}

/* Older SDKs connect by resuming, and take this conflict for success. */
static int resume(struct api_call *call, struct error *err)
{
    _auto_sandbox_ struct sandbox *sandbox = NULL;

    int r = api_find_any_sandbox(call, &sandbox, err);
    if (r >= 0)
        r = make_run(call, sandbox, RESUME_TIMEOUT_S, err);
    return r != 0 ? r : fail(err, -EEXIST, "sandbox '%s' is already running", sandbox->id);
}

static int set_retention(struct api_call *call, struct error *err)
{
    _auto_sandbox_ struct sandbox *sandbox = NULL;
    int64_t seconds = 0;

    if (api_find_any_sandbox(call, &sandbox, err) < 0 ||
        pause_retention_parse(call->body, &seconds, err) < 0)
        return err->code;
    return sandbox_set_retention(call->sandboxes, sandbox, seconds, err);
}

const struct api_route pausing_routes[] = {
    {"POST", "/sandboxes/{}/pause", 204, pause_sandbox},
    {"POST", "/v2/sandboxes/{}/connect", .serve = connect_sandbox},
    {"POST", "/sandboxes/{}/connect", .serve = connect_sandbox},
    {"POST", "/sandboxes/{}/resume", 201, resume},
    {"PUT", "/sandboxes/{}/paused-retention", 204, set_retention},
    {0},
};
