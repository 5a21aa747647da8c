/* Anthropic's messages. */
#include <ctype.h>

#include "model/adapter.h"

#define THOUGHTS_MAX 64

static char *chat_path(const struct model *model)
{
    (void)model;
    return xstrdup("/v1/messages");
}

/* NULL for blank text, which the API refuses. */
static json_t *encode_part(const json_t *part)
{
    json_t *text = json_field(part, "text");
    struct chat_image image;

    if (!part_is_image(part, &image))
        return slice_trim(json_slice(text)).len ? json_pack("{ss sO}", "type", "text", "text", text)
                                                : NULL;
    if (image.base64.len == 0)
        return json_pack("{ss s{ss so}}", "type", "image", "source", "type", "url", "url",
                         json_from_bytes(image.url));
    return json_pack("{ss s{ss so so}}", "type", "image", "source", "type", "base64", "media_type",
                     json_from_bytes(image.media_type), "data", json_from_bytes(image.base64));
}

static json_t *encode_content(const json_t *message)
{
    _auto_json_ json_t *parts = message_parts(message);
    json_t *blocks = json_array();

    for (size_t i = 0; i < json_array_size(parts); i++)
        json_array_append_new(blocks, encode_part(json_array_get(parts, i)));
    return blocks;
}

/* Another provider may have made the id, with characters that this one refuses. */
static json_t *encode_id(const json_t *id)
{
    _auto_free_ char *text = slice_dup(json_slice(id));

    for (char *c = text; *c; c++)
        if (!isalnum((unsigned char)*c) && *c != '-')
            *c = '_';
    return json_string(text);
}

static json_t *unless_empty(json_t *array)
{
    return json_array_size(array) > 0 ? array : NULL;
}

static void encode_turn(json_t *turns, const json_t *message, json_t *content)
{
    const char *role = message_is_from(message, "assistant") ? "assistant" : "user";
    json_t *calls = json_field(message, "tool_calls"), *item;
    json_t *extra = json_inner(json_array_get(calls, 0), "extra_content", "anthropic");
    size_t i;

    if (message_is_from(message, "tool")) {
        adapter_add_to_turn(turns, role, "content",
                            json_pack("{ss so sO*}", "type", "tool_result", "tool_use_id",
                                      encode_id(json_field(message, "tool_call_id")), "content",
                                      unless_empty(content)));
        return;
    }
    /* Nothing but reasoning gets through this way. */
    json_array_foreach (json_field(extra, "thinking"), i, item)
        if (json_field_is(item, "type", "thinking") ||
            json_field_is(item, "type", "redacted_thinking"))
            adapter_add_to_turn(turns, role, "content", json_incref(item));
    json_array_foreach (content, i, item)
        adapter_add_to_turn(turns, role, "content", json_incref(item));
    json_array_foreach (calls, i, item)
        adapter_add_to_turn(turns, role, "content",
                            json_pack("{ss so sO so}", "type", "tool_use", "id",
                                      encode_id(json_field(item, "id")), "name",
                                      json_inner(item, "function", "name"), "input",
                                      tool_call_arguments(item)));
}

static json_t *encode_tool(const json_t *function)
{
    json_t *schema = json_pack("{ss}", "type", "object");

    json_object_update(schema, json_field(function, "parameters"));
    return json_pack("{sO sO* so}", "name", json_field(function, "name"), "description",
                     json_field(function, "description"), "input_schema", schema);
}

static void encode_tools(json_t *body, const struct chat *chat)
{
    static const struct translation types[] = {
        {"required", "any"}, {"none", "none"}, {NULL, "auto"}};
    const json_t *asked = json_field(chat->body, "tool_choice");
    json_t *name = json_inner(asked, "function", "name"), *tools = json_array();
    json_t *choice = json_pack("{ss sO*}", "type", name ? "tool" : adapter_translate(types, asked),
                               "name", name);

    if (json_is_false(json_field(chat->body, "parallel_tool_calls")) &&
        !json_field_is(choice, "type", "none"))
        json_object_set_new(choice, "disable_parallel_tool_use", json_true());
    for (size_t i = 0; i < json_array_size(chat->tools); i++)
        json_array_append_new(tools,
                              encode_tool(json_field(json_array_get(chat->tools, i), "function")));
    json_object_set_new(body, "tools", tools);
    json_object_set_new(body, "tool_choice", choice);
}

/* NULL if the defaults will do. */
static json_t *encode_output_config(const struct chat *chat)
{
    static const struct translation efforts[] = {
        {"none", "low"},  {"minimal", "low"}, {"low", "low"}, {"medium", "medium"},
        {"high", "high"}, {"xhigh", "xhigh"}, {"max", "max"}, {NULL, NULL},
    };
    const char *effort = adapter_translate(efforts, json_field(chat->body, "reasoning_effort"));
    json_t *schema = json_inner(json_field(chat->body, "response_format"), "json_schema", "schema");
    json_t *format = schema ? json_pack("{ss sO}", "type", "json_schema", "schema", schema) : NULL;

    return effort || format ? json_pack("{ss* so*}", "effort", effort, "format", format) : NULL;
}

/* This version of the API refuses temperature and top_p. */
static json_t *encode(const struct chat *chat, const struct model *model, const char *url,
                      int64_t max_tokens)
{
    _auto_json_ json_t *system = json_array();
    json_t *turns = json_array(), *message;
    size_t i;

    (void)url;
    json_array_foreach (chat->messages, i, message) {
        _auto_json_ json_t *content = encode_content(message);

        if (message_is_instruction(message))
            json_array_extend(system, content);
        else
            encode_turn(turns, message, content);
    }
    if (json_field_is(json_field(chat->body, "response_format"), "type", "json_object"))
        json_array_append_new(system, json_pack("{ss ss}", "type", "text", "text",
                                                "Reply with one JSON object and nothing else."));

    json_t *body = json_pack("{ss sI sb sO* so so* so*}", "model", model->remote_id, "max_tokens",
                             (json_int_t)max_tokens, "stream", true, "system", unless_empty(system),
                             "messages", turns, "stop_sequences", chat_stops(chat), "output_config",
                             encode_output_config(chat));
    if (chat->tools)
        encode_tools(body, chat);
    return body;
}

/* The counts are totals so far. Those for the cache are not part of "input_tokens". */
static void decode_usage(struct answer *answer, const json_t *usage)
{
    if (json_field(usage, "input_tokens")) {
        answer->usage.cached_tokens =
            adapter_count(usage, "cache_read_input_tokens") ?: answer->usage.cached_tokens;
        answer->usage.input_tokens = adapter_count(usage, "input_tokens") +
                                     adapter_count(usage, "cache_creation_input_tokens") +
                                     answer->usage.cached_tokens;
    }
    if (json_field(usage, "output_tokens"))
        answer->usage.output_tokens = adapter_count(usage, "output_tokens");
    answer->usage.reasoning_tokens =
        adapter_count(json_field(usage, "output_tokens_details"), "thinking_tokens");
}

/* Takes over `block`. */
static void keep_thought(struct answer *answer, json_t *block)
{
    answer->thoughts = answer->thoughts ?: json_array();
    answer->is_too_large |= json_array_size(answer->thoughts) == THOUGHTS_MAX;
    json_array_append_new(answer->thoughts, block);
}

static void decode_block_start(struct answer *answer, int64_t index, json_t *block)
{
    answer->thought_start = answer->reasoning.len;
    answer_add_text(answer, json_slice(json_field(block, "text")));

    if (json_field_is(block, "type", "redacted_thinking")) {
        keep_thought(answer, json_incref(block));
    } else if (json_field_is(block, "type", "tool_use")) {
        json_t *thoughts = take_ptr(&answer->thoughts);
        answer_open_call(answer, index, json_slice(json_field(block, "id")),
                         json_slice(json_field(block, "name")),
                         thoughts ? json_pack("{s{so}}", "anthropic", "thinking", thoughts) : NULL);
    }
}

static void decode_block_delta(struct answer *answer, int64_t index, const json_t *delta)
{
    json_t *signature = json_field(delta, "signature");

    answer_add_text(answer, json_slice(json_field(delta, "text")));
    answer_add_reasoning(answer, json_slice(json_field(delta, "thinking")));
    answer_add_arguments(answer, index, json_slice(json_field(delta, "partial_json")));
    if (signature) {
        struct slice thought = buffer_slice(&answer->reasoning), earlier;

        slice_take(&thought, answer->thought_start, &earlier);
        keep_thought(answer, json_pack("{ss so sO}", "type", "thinking", "thinking",
                                       json_from_bytes(thought), "signature", signature));
        answer->thought_start = answer->reasoning.len;
    }
}

static void decode(struct answer *answer, const json_t *event)
{
    static const struct translation reasons[] = {
        {"max_tokens", "length"},
        {"model_context_window_exceeded", "length"},
        {"refusal", "content_filter"},
        {NULL, "stop"},
    };
    const json_t *delta = json_field(event, "delta");
    int64_t index = adapter_count(event, "index");

    if (json_field_is(event, "type", "content_block_delta")) {
        decode_block_delta(answer, index, delta);
    } else if (json_field_is(event, "type", "content_block_start")) {
        decode_block_start(answer, index, json_field(event, "content_block"));
    } else if (json_field_is(event, "type", "message_start")) {
        decode_usage(answer, json_inner(event, "message", "usage"));
    } else if (json_field_is(event, "type", "message_delta")) {
        decode_usage(answer, json_field(event, "usage"));
        answer->is_usage_final = json_inner(event, "usage", "output_tokens") != NULL;
        if (json_field(delta, "stop_reason"))
            answer->finish_reason = adapter_translate(reasons, json_field(delta, "stop_reason"));
    }
}

static char *list_path(const json_t *page)
{
    if (!page)
        return xstrdup("/v1/models?limit=1000");
    if (!json_is_true(json_field(page, "has_more")))
        return NULL;
    return adapter_path("/v1/models?limit=1000&after_id=", json_slice(json_field(page, "last_id")),
                        "");
}

static bool describe(const json_t *item, struct model *model)
{
    const json_t *images = json_inner(item, "capabilities", "image_input");

    model->has_images = !json_is_false(json_field(images, "supported"));
    model->max_output = adapter_count(item, "max_tokens");
    return !json_field_is(item, "lifecycle", "retired") &&
           slice_copy(json_slice(json_field(item, "id")), model->remote_id, MODEL_NAME_SIZE);
}

const struct adapter anthropic_adapter = {
    .kind = "anthropic",
    .key_header = "x-api-key: ",
    .version_header = "anthropic-version: 2026-10-21",
    .chat_path = chat_path,
    .encode = encode,
    .decode = decode,
    .list_path = list_path,
    .list_key = "data",
    .describe = describe,
};
