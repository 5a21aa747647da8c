#include "mcp/endpoint.h"

#include <sodium.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/queue.h>

#include "base/random.h"
#include "base/thread.h"
#include "http/events.h"

/* A request that is being answered. A session's id has no other use than to tell, in a
 * cancellation, whose request is meant. */
struct visit {
    struct caller caller; /* first, so that a caller is a visit */
    struct http_exchange *exchange;
    struct slice session;
    const json_t *id;
    atomic_bool is_cancelled;
    LIST_ENTRY(visit) link;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, visit) visits;

static void enter(struct visit *visit)
{
    WITH_LOCK(&lock);
    LIST_INSERT_HEAD(&visits, visit, link);
}

static void leave(struct visit *visit)
{
    WITH_LOCK(&lock);
    LIST_REMOVE(visit, link);
}

static void cancel(struct slice session, const json_t *id)
{
    struct visit *visit;

    WITH_LOCK(&lock);
    LIST_FOREACH (visit, &visits, link)
        if (slice_equal(visit->session, session) && json_equal(visit->id, id))
            visit->is_cancelled = true;
}

static bool has_left(struct caller *caller)
{
    struct visit *visit = (struct visit *)caller;

    return visit->is_cancelled || http_client_gone(visit->exchange);
}

static void send_event(struct caller *caller, const json_t *message)
{
    struct http_exchange *exchange = ((struct visit *)caller)->exchange;
    _auto_free_ char *text = json_to_text(message);

    if (exchange->progress != RESPONSE_NONE || http_events_start(exchange) >= 0)
        http_event(exchange, "message", -1, slice_of(text));
}

/* Takes over `message`. */
static void respond(struct http_exchange *exchange, int status, json_t *message)
{
    _auto_json_ json_t *owned = message;
    _auto_free_ char *text = json_to_text(owned);

    http_respond(exchange, status, "application/json", slice_of(text));
}

static void answer(const struct hub *hub, struct http_exchange *exchange,
                   const struct mcp_message *request)
{
    struct visit visit = {
        .caller = {send_event, has_left},
        .exchange = exchange,
        .session = http_header(exchange, MCP_SESSION_HEADER),
        .id = request->id,
    };

    if (strcmp(request->method, "initialize") == 0) {
        char session[MCP_SESSION_ID_SIZE];

        random_text(session, sizeof session, RANDOM_HEX);
        http_add_header(exchange, MCP_SESSION_HEADER, "%s", session);
    }
    enter(&visit);
    _auto_json_ json_t *response = hub_answer(hub, request, &visit.caller);
    leave(&visit);

    if (exchange->progress == RESPONSE_NONE)
        respond(exchange, 200, take_ptr(&response));
    else
        send_event(&visit.caller, response);
}

static void take_post(const struct hub *hub, struct http_exchange *exchange)
{
    _auto_buffer_ struct buffer body = BUFFER(MESSAGE_MAX);
    _auto_json_ json_t *object = NULL;
    struct mcp_message message = {0};
    struct error err;

    if (http_read_body(exchange, &body, &err) < 0) {
        http_respond_error(exchange, http_status_of_read_error(err.code), "%s", err.message);
    } else if (json_parse(buffer_slice(&body), &object, &err) < 0) {
        respond(exchange, 400, rpc_failure(NULL, RPC_PARSE_ERROR, "%s", err.message));
    } else if (mcp_message_read(object, &message, &err) < 0) {
        respond(exchange, 400, rpc_failure(message.id, RPC_INVALID_REQUEST, "%s", err.message));
    } else if (message.id) {
        answer(hub, exchange, &message);
    } else {
        if (strcmp(message.method, "notifications/cancelled") == 0)
            cancel(http_header(exchange, MCP_SESSION_HEADER),
                   json_field(message.params, "requestId"));
        http_respond(exchange, 202, NULL, SLICE(""));
    }
}

static bool is_authorized(const struct http_exchange *exchange, const char *token)
{
    struct slice given = http_header(exchange, "Authorization"), scheme;

    return slice_take_until(&given, ' ', &scheme) && slice_is_nocase(scheme, "Bearer") &&
           given.len == strlen(token) && sodium_memcmp(given.ptr, token, given.len) == 0;
}

void endpoint_handle(struct http_exchange *exchange, void *context)
{
    const struct endpoint *endpoint = context;

    if (!is_authorized(exchange, endpoint->token)) {
        http_add_header(exchange, "WWW-Authenticate", "Bearer");
        http_respond_error(exchange, 401, "send the sandbox's MCP token as a bearer token");
    } else if (!slice_is(exchange->request.head.path, MCP_PATH)) {
        http_respond_error(exchange, 404, "MCP is served at " MCP_PATH);
    } else if (!http_method_is(exchange, "POST")) {
        http_add_header(exchange, "Allow", "POST");
        http_respond_error(exchange, 405, "MCP messages are sent with POST");
    } else {
        take_post(&endpoint->hub, exchange);
    }
}
