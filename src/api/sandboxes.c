/* The routes that make, show, prolong and end one sandbox. */
#include <errno.h>
#include <string.h>

#include "api/render.h"
#include "api/route.h"
#include "sandbox/lifecycle.h"
#include "sandbox/move.h"
#include "sandbox/network.h"
#include "sandbox/pause.h"

#define V1_TIMEOUT_S 15
#define V2_TIMEOUT_S 300

/* Another team's sandbox looks exactly like one that never existed. */
int api_load_record(struct api_call *call, struct record *ret_record, struct error *err)
{
    struct record record = {0};

    int r = record_load(call->store, call->arguments[0], &record, err);
    if (r < 0)
        return r;
    if (r == 0 || !record.ready || strcmp(record.team_id, call->team.id) != 0) {
        record_free(&record);
        return fail_sandbox_gone(err, call->arguments[0], END_NONE);
    }
    *ret_record = record;
    return 0;
}

int api_check_sandbox(struct api_call *call, struct error *err)
{
    _auto_record_ struct record record = {0};

    return api_load_record(call, &record, err);
}

int api_find_any_sandbox(struct api_call *call, struct sandbox **ret_sandbox, struct error *err)
{
    const char *id = call->arguments[0];
    _auto_sandbox_ struct sandbox *sandbox = sandbox_find_or_adopt(call->sandboxes, slice_of(id));
    _auto_record_ struct record record = {0};

    if (sandbox && strcmp(sandbox->team_id, call->team.id) == 0) {
        *ret_sandbox = take_ptr(&sandbox);
        return 0;
    }
    int r = api_load_record(call, &record, err);
    if (r >= 0 && record.cause == END_NONE && depth_is_on_disk(record.depth))
        return fail(err, -EAGAIN, "sandbox '%s' is paused on a node that is away; try again", id);
    return r < 0 ? r : fail_sandbox_gone(err, id, record.cause);
}

int api_find_sandbox(struct api_call *call, struct sandbox **ret_sandbox, struct error *err)
{
    _auto_sandbox_ struct sandbox *sandbox = NULL;

    if (api_find_any_sandbox(call, &sandbox, err) < 0)
        return err->code;
    if (sandbox_is_paused(sandbox))
        return fail_sandbox_paused(err, sandbox->id);
    *ret_sandbox = take_ptr(&sandbox);
    return 0;
}

static int create(struct api_call *call, int64_t default_timeout_s, struct error *err)
{
    _auto_sandbox_ struct sandbox *sandbox = NULL;
    _auto_request_ struct sandbox_request request = {
        .team = &call->team,
        .key_id = call->key_id,
        .body = call->body,
        .idempotency_key = call->idempotency_key,
        .workspace_key = call->workspace_key,
        .timeout_s = default_timeout_s,
    };

    int r = sandbox_request_parse(&request, err);
    if (r >= 0)
        r = sandbox_create(call->sandboxes, &request, &sandbox, err);
    if (r >= 0)
        call->reply = render_sandbox(sandbox, call->domain);
    return r;
}

static int create_v1(struct api_call *call, struct error *err)
{
    return create(call, V1_TIMEOUT_S, err);
}

static int create_v2(struct api_call *call, struct error *err)
{
    return create(call, V2_TIMEOUT_S, err);
}

static int show_record(struct api_call *call, struct error *err)
{
    _auto_record_ struct record record = {0};

    int r = api_load_record(call, &record, err);
    if (r < 0)
        return r;

    call->reply = render_record(&record);
    json_object_set_new(call->reply, "domain", json_string(call->domain));
    json_object_set(call->reply, "network", record.ingress);
    json_object_set_new(call->reply, "lifecycle",
                        json_pack("{s:s, s:b}", "onTimeout",
                                  record.policy.on_timeout == ON_TIMEOUT_KILL ? "kill" : "pause",
                                  "autoResume", record.policy.auto_resume));
    return record.cause == END_NONE ? network_describe(call->network, record.id, call->reply, err)
                                    : 0;
}

static int show_sandbox(struct api_call *call, struct error *err)
{
    _auto_sandbox_ struct sandbox *sandbox = NULL;

    int r = api_find_any_sandbox(call, &sandbox, err);
    if (r >= 0)
        r = show_record(call, err);
    if (r < 0)
        return r;

    /* It ended between the two, and SDKs know no such state. */
    if (json_field(call->reply, "endCause"))
        return fail_sandbox_gone(err, sandbox->id,
                                 sandbox_end_cause(call->sandboxes, slice_of(sandbox->id)));
    json_object_set_new(call->reply, "envdAccessToken", json_string(sandbox->access_token));
    return 0;
}

/* A record that has expired is gone, so neither flag is ever true. */
static int show_run(struct api_call *call, struct error *err)
{
    int r = show_record(call, err);
    if (r < 0)
        return r;

    json_t *ended = json_field(call->reply, "endedAt");
    json_object_set(call->reply, "stoppedAt", ended ? ended : json_null());
    json_object_set_new(call->reply, "retentionExpired", json_false());
    json_object_set_new(call->reply, "eventsRetentionExpired", json_false());
    return 0;
}

static int kill_sandbox(struct api_call *call, struct error *err)
{
    _auto_sandbox_ struct sandbox *sandbox = NULL;

    int r = api_find_any_sandbox(call, &sandbox, err);
    return r < 0 ? r : sandbox_kill(call->sandboxes, sandbox, err);
}

static int change_timeout(struct api_call *call, const struct sandbox *sandbox, const char *key,
                          int64_t timeout_s, enum timeout_change change, struct error *err)
{
    int r = sandbox_read_timeout(call->body, key, &call->team, &timeout_s, err);

    return r < 0 ? r : sandbox_set_timeout(call->sandboxes, sandbox, timeout_s, change, err);
}

static int set_timeout(struct api_call *call, struct error *err)
{
    _auto_sandbox_ struct sandbox *sandbox = NULL;

    if (api_find_sandbox(call, &sandbox, err) < 0 || json_require(call->body, "timeout", err) < 0)
        return err->code;
    return change_timeout(call, sandbox, "timeout", 0, TIMEOUT_REPLACE, err);
}

static int refresh(struct api_call *call, struct error *err)
{
    _auto_sandbox_ struct sandbox *sandbox = NULL;

    int r = api_find_sandbox(call, &sandbox, err);
    return r < 0 ? r : change_timeout(call, sandbox, "duration", V1_TIMEOUT_S, TIMEOUT_EXTEND, err);
}

const struct api_route sandbox_routes[] = {
    {"POST", "/v2/sandboxes", 201, create_v2},
    {"POST", "/sandboxes", 201, create_v1},
    {"DELETE", "/sandboxes/{}", 204, kill_sandbox},
    {"GET", "/sandboxes/{}", 200, show_sandbox},
    {"GET", "/areia/v1/sandboxes/{}", 200, show_record},
    {"GET", "/unstable/sandboxes/{}/record", 200, show_run},
    {"POST", "/sandboxes/{}/timeout", 204, set_timeout},
    {"POST", "/sandboxes/{}/refreshes", 204, refresh},
    {0},
};
