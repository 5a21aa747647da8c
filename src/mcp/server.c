#include "mcp/server.h"

#include <string.h>

#include "mcp/calls.h"
#include "mcp/tool.h"

#define STATELESS_VERSION "2026-07-28"
#define TOOLS_TTL_MS (60 * 60 * 1000)

static const char *const handshake_versions[] = {"2025-11-25", "2025-06-18", "2025-03-26",
                                                 "2024-11-05"};

static const char instructions[] =
    "The tools share one isolated Linux sandbox, which starts at the first call. It is erased when "
    "the session ends, or after a quarter of an hour without a call. Keep what must last in a "
    "workspace.";

static const char *find_handshake_version(struct slice version)
{
    for (size_t i = 0; i < ARRAY_SIZE(handshake_versions); i++)
        if (slice_is(version, handshake_versions[i]))
            return handshake_versions[i];
    return NULL;
}

bool mcp_speaks(struct slice version)
{
    return slice_is(version, STATELESS_VERSION) || find_handshake_version(version);
}

static json_t *list_versions(bool with_stateless)
{
    json_t *versions = with_stateless ? json_pack("[s]", STATELESS_VERSION) : json_array();

    for (size_t i = 0; i < ARRAY_SIZE(handshake_versions); i++)
        json_array_append_new(versions, json_string(handshake_versions[i]));
    return versions;
}

static json_t *describe_server(void)
{
    return json_pack("{s:s, s:s}", "name", "areia", "version", AREIA_VERSION);
}

static json_t *initialize(struct mcp_session *session, const struct mcp_message *request)
{
    struct slice wanted = json_slice(json_field(request->params, "protocolVersion"));
    struct error err;

    if (!*session->id && session_open(session, &err) < 0)
        return rpc_failure(request->id, RPC_INTERNAL_ERROR, "%s", err.message);
    return rpc_result(request->id,
                      json_pack("{s:s, s:{s:{}}, s:o, s:s, s:{s:s}}", "protocolVersion",
                                find_handshake_version(wanted) ?: handshake_versions[0],
                                "capabilities", "tools", "serverInfo", describe_server(),
                                "instructions", instructions, "_meta", MCP_SESSION_META,
                                session->id));
}

/* The stateless revision cannot tell two clients of one key apart. So a client that has no session
 * and can choose is led to the handshake, which gives it a sandbox of its own. */
static json_t *discover(const struct mcp_session *session, const struct mcp_message *request)
{
    return rpc_result(request->id,
                      json_pack("{s:o, s:{s:{}}, s:s, s:s, s:i}", "supportedVersions",
                                list_versions(*session->id), "capabilities", "tools",
                                "instructions", instructions, "cacheScope", "private", "ttlMs", 0));
}

static json_t *list_tools(const struct mcp_message *request)
{
    json_t *result = json_pack("{s:o}", "tools", tools_describe());

    if (request->version)
        json_object_update_new(
            result, json_pack("{s:s, s:i}", "cacheScope", "public", "ttlMs", TOOLS_TTL_MS));
    return rpc_result(request->id, result);
}

static json_t *call_tool(struct mcp_session *session, const struct mcp_message *request,
                         const struct mcp_client *client)
{
    struct error err;

    if (!*session->id && session_open_shared(session, &err) < 0)
        return rpc_failure(request->id, RPC_INTERNAL_ERROR, "%s", err.message);
    return calls_perform(session, request, client);
}

static json_t *refuse_version(const struct mcp_message *request)
{
    json_t *response = rpc_failure(request->id, RPC_UNSUPPORTED_VERSION,
                                   "this server does not speak that revision of MCP");

    json_object_set_new(
        json_field(response, "error"), "data",
        json_pack("{s:o, s:s}", "supported", list_versions(true), "requested", request->version));
    return response;
}

static json_t *dispatch(struct mcp_session *session, const struct mcp_message *request,
                        const struct mcp_client *client)
{
    if (strcmp(request->method, "initialize") == 0)
        return initialize(session, request);
    if (request->version && strcmp(request->version, STATELESS_VERSION) != 0)
        return refuse_version(request);
    if (strcmp(request->method, "server/discover") == 0)
        return discover(session, request);
    if (strcmp(request->method, "ping") == 0)
        return rpc_result(request->id, json_object());
    if (strcmp(request->method, "tools/list") == 0)
        return list_tools(request);
    if (strcmp(request->method, "tools/call") == 0)
        return call_tool(session, request, client);
    return rpc_failure(request->id, RPC_METHOD_NOT_FOUND, "there is no method '%.100s'",
                       request->method);
}

json_t *mcp_answer(struct mcp_session *session, const struct mcp_message *message,
                   const struct mcp_client *client)
{
    if (!message->id) {
        const json_t *cancelled = json_field(message->params, "requestId");

        if (cancelled && strcmp(message->method, "notifications/cancelled") == 0)
            calls_cancel(session, cancelled);
        return NULL;
    }

    json_t *response = dispatch(session, message, client);
    json_t *result = json_field(response, "result");
    if (result && message->version)
        json_object_update_missing_new(
            result, json_pack("{s:s, s:{s:o}}", "resultType", "complete", "_meta",
                              "io.modelcontextprotocol/serverInfo", describe_server()));
    return response;
}

int mcp_hang_up(struct mcp_session *session, struct error *err)
{
    calls_cancel(session, NULL);
    return session_end(session, err);
}
