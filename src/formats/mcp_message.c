#include "formats/mcp_message.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

int mcp_message_read(const json_t *object, struct mcp_message *message, struct error *err)
{
    json_t *id = json_object_get(object, "id");
    bool is_response = json_field(object, "result") || json_field(object, "error");

    message->method = "";
    if (!is_response && (json_is_string(id) || json_is_integer(id)))
        message->id = id;
    if (!slice_is(json_slice(json_field(object, "jsonrpc")), "2.0"))
        return fail(err, -EINVAL, "a message is one object with \"jsonrpc\": \"2.0\"");
    if (is_response)
        return 0;
    if (id && !message->id)
        return fail(err, -EINVAL, "'id' must be a string or an integer");

    if (json_require(object, "method", err) < 0 ||
        json_read_text(object, "method", &message->method, err) < 0 ||
        json_read_object(object, "params", &message->params, err) < 0 ||
        json_read_text(json_field(message->params, "_meta"),
                       "io.modelcontextprotocol/protocolVersion", &message->version, err) < 0)
        return err->code;
    return 0;
}

json_t *rpc_result(json_t *id, json_t *result)
{
    return json_pack("{s:s, s:O, s:o}", "jsonrpc", "2.0", "id", id, "result", result);
}

json_t *rpc_failure(json_t *id, enum rpc_error code, const char *format, ...)
{
    char text[1024];
    va_list arguments;

    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    return json_pack("{s:s, s:O?, s:{s:i, s:o}}", "jsonrpc", "2.0", "id", id, "error", "code", code,
                     "message", json_from_bytes(slice_of(text)));
}
