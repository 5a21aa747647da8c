#include "mcp/tool.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"

static const struct tool *const tables[] = {program_tools, file_tools, sandbox_tools};

const struct tool *tool_find(struct slice name)
{
    for (size_t i = 0; i < ARRAY_SIZE(tables); i++)
        for (const struct tool *tool = tables[i]; tool->name; tool++)
            if (slice_is(name, tool->name))
                return tool;
    return NULL;
}

static json_t *describe(const struct tool *tool)
{
    json_t *properties = json_object(), *required = json_array();

    for (const struct tool_parameter *each = tool->parameters; each->name; each++) {
        json_object_set_new(
            properties, each->name,
            json_pack("{s:s, s:s}", "type", each->type, "description", each->description));
        if (each->is_required)
            json_array_append_new(required, json_string(each->name));
    }
    return json_pack("{s:s, s:s, s:{s:s, s:o, s:o, s:b}, s:{s:b}}", "name", tool->name,
                     "description", tool->description, "inputSchema", "type", "object",
                     "properties", properties, "required", required, "additionalProperties", false,
                     "annotations", "readOnlyHint", tool->is_read_only);
}

json_t *tools_describe(void)
{
    json_t *list = json_array();

    for (size_t i = 0; i < ARRAY_SIZE(tables); i++)
        for (const struct tool *tool = tables[i]; tool->name; tool++)
            json_array_append_new(list, describe(tool));
    return list;
}

static int check_argument(const struct tool_parameter *parameter, const json_t *arguments,
                          struct error *err)
{
    const char *text = NULL;

    if (parameter->is_required && json_require(arguments, parameter->name, err) < 0)
        return err->code;
    /* A tool reads the other types itself, with their ranges. */
    if (strcmp(parameter->type, "string") == 0)
        return json_read_text(arguments, parameter->name, &text, err);
    return 0;
}

int tool_check_arguments(const struct tool *tool, const json_t *arguments, struct error *err)
{
    const char *name;
    json_t *value;

    json_object_foreach ((json_t *)arguments, name, value) {
        const struct tool_parameter *parameter = tool->parameters;

        while (parameter->name && strcmp(parameter->name, name) != 0)
            parameter++;
        if (!parameter->name)
            return fail(err, -EINVAL, "%s has no parameter '%.64s'", tool->name, name);
    }
    for (const struct tool_parameter *parameter = tool->parameters; parameter->name; parameter++)
        if (check_argument(parameter, arguments, err) < 0)
            return err->code;
    return 0;
}

const char *tool_text(const struct tool_call *call, const char *name)
{
    struct slice text = json_slice(json_field(call->arguments, name));

    return text.len ? text.ptr : NULL;
}

int tool_use_sandbox(struct tool_call *call, int64_t timeout_s, struct error *err)
{
    int r = session_use_sandbox(call->session, timeout_s, err);
    if (r < 0)
        return r;

    if (r > 0)
        tool_say(call, "The session's sandbox had ended, so this is a new one: variables, and "
                       "files outside workspaces, are gone.");
    call->job->request.timeout_s = timeout_s;
    call->job->deadline = deadline_in(1000 * timeout_s);
    return 0;
}

void tool_add_text(struct tool_call *call, struct slice text)
{
    json_array_append_new(call->content,
                          json_pack("{s:s, s:o}", "type", "text", "text", json_from_bytes(text)));
}

void tool_say(struct tool_call *call, const char *format, ...)
{
    char text[1024];
    va_list arguments;

    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    tool_add_text(call, slice_of(text));
}

void tool_add_image(struct tool_call *call, const char *media_type, json_t *base64)
{
    json_array_append_new(call->content, json_pack("{s:s, s:s, s:o}", "type", "image", "mimeType",
                                                   media_type, "data", base64));
}
