/* A task as a whole, put together from its events. */
#include "task/task.h"

struct description {
    json_t *object, *cells, *files, *requests;
};

json_t *task_usage(const struct tasks *tasks, const struct task_ref *task)
{
    struct payer payer = payer_of(task->team_id, NULL, task->id);
    struct ledger_usage usage;
    struct error ignored;

    if (ledger_task_usage(tasks->ledger, &payer, &usage, &ignored) < 0)
        return json_null();
    return json_pack("{s:o, s:I, s:I, s:I}", "cost", amount_to_json(usage.cost), "inputTokens",
                     (json_int_t)usage.input_tokens, "outputTokens",
                     (json_int_t)usage.output_tokens, "sandboxMs", (json_int_t)usage.sandbox_ms);
}

static int take_event(void *context, int64_t number, struct slice text, struct error *err)
{
    struct description *description = context;
    _auto_json_ json_t *event = NULL;

    (void)number;
    if (json_parse_object(text, &event, err) < 0)
        return err->code;

    _auto_json_ json_t *name = json_incref(json_field(event, "type"));
    struct slice type = json_slice(name);
    json_object_del(event, "type");
    if (slice_is(type, "code"))
        json_array_append(description->cells, event);
    else if (slice_is(type, "result"))
        json_object_update(
            json_array_get(description->cells, json_array_size(description->cells) - 1), event);
    else if (slice_is(type, "file"))
        json_array_append(description->files, event);
    else if (slice_is(type, "request"))
        json_array_append(description->requests, event);
    else if (slice_is(type, "answer"))
        json_object_set(description->object, "answer", json_field(event, "text"));
    else if (slice_is(type, "profile") || slice_is(type, "model"))
        json_object_set(description->object, type.ptr, json_field(event, type.ptr));
    return 0;
}

/* In the "percent" format of notebooks. Cells that did not succeed are comments. */
static json_t *join_code(const json_t *cells)
{
    _auto_buffer_ struct buffer text = BUFFER(TASK_PART_MAX);

    for (size_t i = 0; i < json_array_size(cells); i++) {
        const json_t *cell = json_array_get(cells, i);
        struct slice code = json_slice(json_field(cell, "code"));
        bool ok = json_is_true(json_field(cell, "ok"));

        buffer_printf(&text, "%s# %%%% Step %" JSON_INTEGER_FORMAT "%s\n", i ? "\n" : "",
                      json_integer_value(json_field(cell, "step")), ok ? "" : " (failed)");
        for (struct slice line; slice_take_field(&code, '\n', &line);)
            buffer_printf(&text, "%s%.*s\n", ok ? "" : "# ", SLICE_ARG(line));
    }
    return json_from_bytes(buffer_slice(&text));
}

int task_describe(const struct tasks *tasks, const struct task_ref *task, json_t **ret_description,
                  struct error *err)
{
    _auto_json_ json_t *object = NULL;
    struct task_ref same;

    if (history_find(&tasks->history, task->team_id, task->id, &same, &object, err) < 0)
        return err->code;

    struct description description = {object, json_array(), json_array(), json_array()};
    json_object_set_new(object, "cells", description.cells);
    json_object_set_new(object, "files", description.files);
    json_object_set_new(object, "requests", description.requests);
    if (history_read(&tasks->history, task,
                     &(struct history_reader){PART_EVENT, 1, INT64_MAX, take_event, &description},
                     err) < 0)
        return err->code;
    json_object_set_new(object, "code", join_code(description.cells));
    json_object_set_new(object, "usage", task_usage(tasks, task));
    *ret_description = take_ptr(&object);
    return 0;
}
