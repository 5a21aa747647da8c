/* MCP's streamable HTTP transport. */
#include <errno.h>
#include <string.h>

#include "api/job.h"
#include "api/route.h"
#include "base/clock.h"
#include "http/events.h"
#include "mcp/server.h"

#define VERSION_HEADER "MCP-Protocol-Version"
#define PING_MS 10000

static bool is_loopback(struct slice authority)
{
    int64_t port;

    if (!slice_take_prefix(&authority, "localhost") &&
        !slice_take_prefix(&authority, "127.0.0.1") && !slice_take_prefix(&authority, "[::1]"))
        return false;
    return !authority.len ||
           (slice_take_prefix(&authority, ":") && slice_to_int(authority, 1, UINT16_MAX, &port));
}

/* Host proves nothing, since under DNS rebinding it names the attacker's site too. The pages that
 * sandboxes serve are below our domain, and are strangers as well. */
static int check_origin(const struct api_call *call, struct error *err)
{
    struct slice origin = http_header(call->exchange, "Origin");

    if (!origin.ptr)
        return 0;
    if (slice_take_prefix(&origin, "https://") || slice_take_prefix(&origin, "http://")) {
        if (is_loopback(origin) || slice_is_nocase(origin, call->domain) ||
            (slice_take_prefix(&origin, "api.") && slice_is_nocase(origin, call->domain)))
            return 0;
    }
    return fail(err, -EPERM, "a page of that Origin may not call " MCP_PATH);
}

static int admit(struct api_call *call, struct mcp_session *session, struct error *err)
{
    struct slice id = http_header(call->exchange, MCP_SESSION_HEADER);

    if (check_origin(call, err) < 0)
        return err->code;
    if (api_authenticate(call, err) < 0) {
        if (err->code == -EACCES)
            http_add_header(call->exchange, "WWW-Authenticate", "Bearer");
        return err->code;
    }
    *session = (struct mcp_session){call->store, job_route_begin(call)};
    return id.ptr ? session_resume(session, id, err) : 0;
}

/* A quick answer is plain JSON. A slow one becomes a stream, which keeps proxies patient. */
struct waiting {
    struct http_exchange *exchange;
    int64_t next_ping;
};

static bool takes_events(const struct http_exchange *exchange)
{
    static const char type[] = "text/event-stream";
    struct slice accepted = http_header(exchange, "Accept");

    return accepted.len && memmem(accepted.ptr, accepted.len, type, sizeof type - 1);
}

static bool is_waiting(void *context)
{
    struct waiting *waiting = context;
    struct http_exchange *exchange = waiting->exchange;

    if (clock_now_ms() < waiting->next_ping || !takes_events(exchange))
        return !http_client_gone(exchange);

    waiting->next_ping = deadline_in(PING_MS);
    if (exchange->progress == RESPONSE_NONE && http_events_start(exchange) < 0)
        return false;
    return http_events_ping(exchange) >= 0;
}

static int respond(struct api_call *call, int status, json_t *response)
{
    call->reply = response;
    if (call->exchange->progress == RESPONSE_NONE) {
        api_respond(call, response ? status : 202);
    } else if (response) {
        _auto_free_ char *text = json_to_text(response);

        http_event(call->exchange, "message", -1, slice_of(text));
    }
    return 0;
}

static bool header_differs(const struct api_call *call, const char *name, struct slice expected)
{
    return !slice_equal(http_header(call->exchange, name), expected);
}

/* NULL if the headers fit the message. Proxies may have acted on those of a stateless one. */
static json_t *refuse_headers(const struct api_call *call, const struct mcp_session *session,
                              const struct mcp_message *message)
{
    struct slice version = http_header(call->exchange, VERSION_HEADER);
    struct slice tool = json_slice(json_field(message->params, "name"));

    if (!*session->id && message->version) {
        if (header_differs(call, VERSION_HEADER, slice_of(message->version)) ||
            header_differs(call, "Mcp-Method", slice_of(message->method)) ||
            (strcmp(message->method, "tools/call") == 0 && header_differs(call, "Mcp-Name", tool)))
            return rpc_failure(message->id, RPC_HEADER_MISMATCH,
                               VERSION_HEADER ", Mcp-Method and Mcp-Name must match the body");
        return NULL;
    }
    if (strcmp(message->method, "initialize") == 0)
        return NULL;
    if (version.ptr && !mcp_speaks(version))
        return rpc_failure(message->id, RPC_INVALID_REQUEST,
                           "this server does not speak that " VERSION_HEADER);
    if (!*session->id && message->id)
        return rpc_failure(message->id, RPC_INVALID_REQUEST,
                           MCP_SESSION_HEADER " is missing; 'initialize' gives one");
    return NULL;
}

/* Only the stateless revision mirrors errors in the status; to a session, 404 means its end. */
static int status_of(const json_t *response, bool is_stateless)
{
    json_int_t code = json_integer_value(json_field(json_field(response, "error"), "code"));

    if (!is_stateless || code == 0 || code == RPC_INTERNAL_ERROR)
        return 200;
    return code == RPC_METHOD_NOT_FOUND ? 404 : 400;
}

static int post(struct api_call *call, struct error *err)
{
    struct waiting waiting = {call->exchange, deadline_in(PING_MS)};
    struct mcp_session session = {0};
    struct mcp_message message = {0};

    if (admit(call, &session, err) < 0)
        return err->code;
    if (api_read_body(call, err) < 0)
        return err->code != -EINVAL || call->exchange->progress != RESPONSE_NONE
                   ? err->code
                   : respond(call, 400, rpc_failure(NULL, RPC_PARSE_ERROR, "%s", err->message));
    if (mcp_message_read(call->body, &message, err) < 0)
        return respond(call, 400, rpc_failure(message.id, RPC_INVALID_REQUEST, "%s", err->message));

    json_t *refusal = refuse_headers(call, &session, &message);
    if (refusal)
        return respond(call, 400, refusal);

    bool is_stateless = !*session.id && message.version;
    json_t *response = mcp_answer(&session, &message, &(struct mcp_client){is_waiting, &waiting});
    if (strcmp(message.method, "initialize") == 0 && *session.id)
        http_add_header(call->exchange, MCP_SESSION_HEADER, "%s", session.id);
    /* A request is owed JSON or a stream, even if it was cancelled and the stream is empty. */
    if (!response && message.id && call->exchange->progress == RESPONSE_NONE)
        http_events_start(call->exchange);
    return respond(call, status_of(response, is_stateless), response);
}

static int hang_up(struct api_call *call, struct error *err)
{
    struct mcp_session session = {0};

    if (admit(call, &session, err) < 0)
        return err->code;
    if (!*session.id)
        return fail(err, -EINVAL, MCP_SESSION_HEADER " is missing");
    if (mcp_hang_up(&session, err) < 0)
        return err->code;
    api_respond(call, 204);
    return 0;
}

/* GET is 405, which tells a client that the server never speaks first. */
const struct api_route mcp_routes[] = {
    {"POST", MCP_PATH, .serve = post, .checks_caller = true},
    {"DELETE", MCP_PATH, .serve = hang_up, .checks_caller = true},
    {0},
};
