/* JSON-RPC 2.0 as the Model Context Protocol uses it. No I/O. */
#pragma once

#include "base/json.h"

#define MCP_PATH "/mcp"
#define MCP_SESSION_HEADER "Mcp-Session-Id"
/* The session's id again, in the `_meta` of the result of "initialize". */
#define MCP_SESSION_META "areia/session"
#define MCP_SESSION_ID_SIZE 33

enum rpc_error {
    RPC_PARSE_ERROR = -32700,
    RPC_INVALID_REQUEST = -32600,
    RPC_METHOD_NOT_FOUND = -32601,
    RPC_INVALID_PARAMS = -32602,
    RPC_INTERNAL_ERROR = -32603,
    RPC_HEADER_MISMATCH = -32020,
    RPC_UNSUPPORTED_VERSION = -32022,
};

/* It borrows from the JSON that it was read from. */
struct mcp_message {
    json_t *id;         /* NULL unless it is a request, and so wants a response */
    const char *method; /* "" for a response */
    json_t *params;     /* an object, or NULL */
    /* From revision 2026-07-28 on there is no handshake, and each request names its revision. */
    const char *version;
};

/* `message` starts zeroed. It gets the id, if there is one, even when the rest is -EINVAL. */
int mcp_message_read(const json_t *object, struct mcp_message *message, struct error *err);

/* Responses. The first takes over `result`; `id` may be NULL for the second. */
json_t *rpc_result(json_t *id, json_t *result);
json_t *rpc_failure(json_t *id, enum rpc_error code, const char *format, ...) _printf_(3, 4);
