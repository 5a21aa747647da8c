#include "task/reply.h"

#include <string.h>

#define CELLS_MAX 16

static void set_problem(json_t *cell, const char *problem)
{
    json_object_set_new(cell, "problem", json_string(problem));
}

static void set_code(json_t *cell, size_t index, struct slice code)
{
    if (index >= CELLS_MAX)
        set_problem(cell, "Not run: too many cells in one reply.");
    else if (code.len > 0 && memchr(code.ptr, '\0', code.len))
        set_problem(cell, "Not run: the code holds a NUL character.");
    else
        json_object_set_new(cell, "code", json_from_bytes(code));
}

json_t *reply_calls(const json_t *message)
{
    const json_t *calls = json_field(message, "tool_calls");
    json_t *cells = json_array();

    for (size_t i = 0; i < json_array_size(calls); i++) {
        const json_t *call = json_array_get(calls, i), *function = json_field(call, "function");
        json_t *cell =
            json_pack("{s:o}", "id", json_from_bytes(json_slice(json_field(call, "id"))));
        _auto_json_ json_t *arguments = NULL;
        struct error ignored;

        json_parse_object(json_slice(json_field(function, "arguments")), &arguments, &ignored);
        if (!slice_is(json_slice(json_field(function, "name")), REPLY_TOOL))
            set_problem(cell, "There is no such tool. The only one is " REPLY_TOOL ".");
        else if (!json_is_string(json_field(arguments, "code")))
            set_problem(cell, "Not run: the arguments must be a whole JSON object with the string "
                              "\"code\".");
        else
            set_code(cell, i, json_slice(json_field(arguments, "code")));
        json_array_append_new(cells, cell);
    }
    return cells;
}

static size_t take_run(struct slice *line, const char *text)
{
    size_t count = 0;

    while (slice_take_prefix(line, text))
        count++;
    return count;
}

/* What turns a block in `language` into a cell, or NULL if it is not meant to run. */
static const char *prelude_for(struct slice language)
{
    static const struct {
        const char *name, *prelude;
    } known[] = {
        {"python", ""},       {"py", ""},         {"python3", ""},       {"ipython", ""},
        {"bash", "%%bash\n"}, {"sh", "%%bash\n"}, {"shell", "%%bash\n"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(known); i++)
        if (slice_is_nocase(language, known[i].name))
            return known[i].prelude;
    return NULL;
}

/* As CommonMark has it: up to a bare fence that is at least as long, less the first one's indent.
 */
static bool take_block(struct slice *text, size_t indent, size_t fence, struct buffer *code)
{
    for (struct slice line; slice_take_field(text, '\n', &line);) {
        struct slice rest = line;

        if (take_run(&rest, " ") < indent + 4 && take_run(&rest, "`") >= fence &&
            slice_trim(rest).len == 0)
            return true;
        for (size_t i = 0; i < indent && slice_take_prefix(&line, " "); i++)
            continue;
        buffer_append(code, line);
        buffer_append_byte(code, '\n');
    }
    return false;
}

json_t *reply_fences(struct slice text)
{
    json_t *cells = json_array();

    for (struct slice line;
         json_array_size(cells) <= CELLS_MAX && slice_take_field(&text, '\n', &line);) {
        size_t indent = take_run(&line, " "), fence = take_run(&line, "`");
        if (fence < 3 || (line.len > 0 && memchr(line.ptr, '`', line.len)))
            continue;

        const char *prelude = prelude_for(slice_trim(line));
        _auto_buffer_ struct buffer code = BUFFER(text.len + KIB);
        buffer_append(&code, slice_of(prelude));
        bool is_closed = take_block(&text, indent, fence, &code);
        if (!prelude)
            continue;

        json_t *cell = json_object();
        if (is_closed)
            set_code(cell, json_array_size(cells), buffer_slice(&code));
        else
            set_problem(cell, "Not run: the code block was cut off. Send a shorter one.");
        json_array_append_new(cells, cell);
    }
    return cells;
}
