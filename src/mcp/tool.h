/* What a tool declares, and what it works with. Private to this folder. */
#pragma once

#include "mcp/session.h"

#define TOOL_DEFAULT_TIMEOUT_S 120
#define TOOL_PARAMETERS_MAX 5

struct tool_call {
    struct mcp_session *session;
    struct job_cycle *job; /* the session's, with a deadline and an audience */
    const json_t *arguments;
    json_t *content;    /* the result so far, as an array of MCP's content blocks */
    bool has_failed;    /* the work, and not the tool: a program's error */
    bool is_tidying_up; /* so it goes on even if it was cancelled */

    /* Takes the events of the job. Optional. */
    void (*take_event)(void *context, const json_t *event);
    void *context;
};

struct tool_parameter {
    const char *name;
    const char *type; /* JSON Schema's: "string", "integer" or "boolean" */
    const char *description;
    bool is_required;
};

/* A table ends with an entry of zeroes. A failure of `run` becomes a result that the model reads.
 */
struct tool {
    const char *name;
    const char *description;
    bool is_read_only;
    int (*run)(struct tool_call *call, struct error *err);
    struct tool_parameter parameters[TOOL_PARAMETERS_MAX + 1];
};

extern const struct tool program_tools[], file_tools[], sandbox_tools[];

/* NULL if there is none of that name. */
const struct tool *tool_find(struct slice name);
/* The array for "tools/list". */
json_t *tools_describe(void);
/* -EINVAL unless the arguments are the tool's parameters. */
int tool_check_arguments(const struct tool *tool, const json_t *arguments, struct error *err);

/* A checked argument, or NULL if it is absent or empty. */
const char *tool_text(const struct tool_call *call, const char *name);
/* Sets job->sandbox, and the job's deadline. */
int tool_use_sandbox(struct tool_call *call, int64_t timeout_s, struct error *err);

void tool_add_text(struct tool_call *call, struct slice text);
void tool_say(struct tool_call *call, const char *format, ...) _printf_(2, 3);
/* Takes over `base64`. */
void tool_add_image(struct tool_call *call, const char *media_type, json_t *base64);
