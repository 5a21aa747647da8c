/* Gemini's generateContent. Only v1beta has all the models, such as the "-latest" aliases. */
#include "model/adapter.h"

/* What Google takes in place of the signature of a call that another model made. */
#define NO_SIGNATURE "skip_thought_signature_validator"

static char *chat_path(const struct model *model)
{
    return adapter_path("/v1beta/models/", slice_of(model->remote_id),
                        ":streamGenerateContent?alt=sse");
}

/* A link must state a type too, and only its ending can tell. */
static const char *guess_media_type(struct slice url)
{
    struct slice path = url;

    slice_take_until(&url, '?', &path);
    if (slice_ends_with(path, ".png"))
        return "image/png";
    return slice_ends_with(path, ".webp") ? "image/webp" : "image/jpeg";
}

/* NULL for empty text, which the API refuses. */
static json_t *encode_part(const json_t *part)
{
    json_t *text = json_field(part, "text");
    struct chat_image image;

    if (!part_is_image(part, &image))
        return json_slice(text).len > 0 ? json_pack("{sO}", "text", text) : NULL;
    if (image.base64.len == 0)
        return json_pack("{s{ss so}}", "fileData", "mimeType", guess_media_type(image.url),
                         "fileUri", json_from_bytes(image.url));
    return json_pack("{s{so so}}", "inlineData", "mimeType", json_from_bytes(image.media_type),
                     "data", json_from_bytes(image.base64));
}

/* Of several calls at once, only the first is signed. */
static json_t *encode_call(const json_t *call, bool is_first)
{
    json_t *signature =
        json_inner(json_field(call, "extra_content"), "google", "thought_signature");

    return json_pack("{s{sO sO so} so*}", "functionCall", "id", json_field(call, "id"), "name",
                     json_inner(call, "function", "name"), "args", tool_call_arguments(call),
                     "thoughtSignature",
                     json_incref(signature)
                         ?: is_first ? json_string(NO_SIGNATURE)
                                     : NULL);
}

/* `names` has the functions that were called, by the calls' ids. */
static json_t *encode_result(const json_t *message, const json_t *parts, const json_t *names)
{
    _auto_buffer_ struct buffer output = BUFFER(SIZE_MAX / 2);
    json_t *id = json_field(message, "tool_call_id");

    for (size_t i = 0; i < json_array_size(parts); i++)
        buffer_append(&output, json_slice(json_field(json_array_get(parts, i), "text")));
    return json_pack("{s{sO sO* s{so}}}", "functionResponse", "id", id, "name",
                     json_field(names, json_string_value(id)), "response", "output",
                     json_from_bytes(buffer_slice(&output)));
}

static void encode_turn(json_t *turns, const json_t *message, json_t *names)
{
    const char *role = message_is_from(message, "assistant") ? "model" : "user";
    _auto_json_ json_t *parts = message_parts(message);
    json_t *item;
    size_t i;

    if (message_is_from(message, "tool")) {
        adapter_add_to_turn(turns, role, "parts", encode_result(message, parts, names));
        return;
    }
    /* Text after the results of calls is a turn of its own. */
    json_t *last = json_field(json_array_get(turns, json_array_size(turns) - 1), "parts");
    if (json_field(json_array_get(last, 0), "functionResponse") && message_is_from(message, "user"))
        json_array_append_new(turns, json_pack("{ss s[]}", "role", role, "parts"));

    json_array_foreach (parts, i, item)
        adapter_add_to_turn(turns, role, "parts", encode_part(item));
    json_array_foreach (json_field(message, "tool_calls"), i, item) {
        json_object_set(names, json_string_value(json_field(item, "id")),
                        json_inner(item, "function", "name"));
        adapter_add_to_turn(turns, role, "parts", encode_call(item, i == 0));
    }
}

static void encode_tools(json_t *body, const struct chat *chat)
{
    static const struct translation modes[] = {
        {"required", "ANY"}, {"none", "NONE"}, {NULL, "AUTO"}};
    const json_t *asked = json_field(chat->body, "tool_choice");
    json_t *name = json_inner(asked, "function", "name"), *functions = json_array(), *tool;
    size_t i;

    json_array_foreach (chat->tools, i, tool)
        json_array_append_new(
            functions,
            json_pack("{sO sO* sO*}", "name", json_inner(tool, "function", "name"), "description",
                      json_inner(tool, "function", "description"), "parametersJsonSchema",
                      json_inner(tool, "function", "parameters")));
    json_object_set_new(body, "tools", json_pack("[{so}]", "functionDeclarations", functions));
    json_object_set_new(body, "toolConfig",
                        json_pack("{s{ss so*}}", "functionCallingConfig", "mode",
                                  name ? "ANY" : adapter_translate(modes, asked),
                                  "allowedFunctionNames", name ? json_pack("[O]", name) : NULL));
}

static json_t *encode_config(const struct chat *chat, int64_t max_tokens)
{
    static const struct translation renamed[] = {
        {"temperature", "temperature"},
        {"top_p", "topP"},
        {"seed", "seed"},
        {"presence_penalty", "presencePenalty"},
        {"frequency_penalty", "frequencyPenalty"},
    };
    static const struct translation levels[] = {
        {"none", "MINIMAL"}, {"minimal", "MINIMAL"}, {"low", "LOW"},  {"medium", "MEDIUM"},
        {"high", "HIGH"},    {"xhigh", "HIGH"},      {"max", "HIGH"}, {NULL, NULL},
    };
    const char *level = adapter_translate(levels, json_field(chat->body, "reasoning_effort"));
    const json_t *format = json_field(chat->body, "response_format");
    bool wants_json = slice_starts_with(json_slice(json_field(format, "type")), "json_");

    json_t *config = json_pack("{sI so* ss* sO* so*}", "maxOutputTokens", (json_int_t)max_tokens,
                               "stopSequences", chat_stops(chat), "responseMimeType",
                               wants_json ? "application/json" : NULL, "responseJsonSchema",
                               json_inner(format, "json_schema", "schema"), "thinkingConfig",
                               level ? json_pack("{ss}", "thinkingLevel", level) : NULL);
    for (size_t i = 0; i < ARRAY_SIZE(renamed); i++)
        json_object_set(config, renamed[i].to, json_field(chat->body, renamed[i].from));
    return config;
}

static json_t *encode(const struct chat *chat, const struct model *model, const char *url,
                      int64_t max_tokens)
{
    _auto_json_ json_t *names = json_object(), *instructions = json_array();
    json_t *turns = json_array(), *message;
    size_t i;

    (void)model;
    (void)url;
    json_array_foreach (chat->messages, i, message)
        encode_turn(message_is_instruction(message) ? instructions : turns, message, names);

    json_t *body = json_pack("{so sO* so}", "contents", turns, "systemInstruction",
                             json_array_get(instructions, 0), "generationConfig",
                             encode_config(chat, max_tokens));
    if (chat->tools)
        encode_tools(body, chat);
    return body;
}

/* A call comes whole. */
static void decode_call(struct answer *answer, const json_t *call, json_t *signature)
{
    const json_t *arguments = json_field(call, "args");
    _auto_free_ char *text = arguments ? json_to_text(arguments) : NULL;

    answer_open_call(
        answer, 0, json_slice(json_field(call, "id")), json_slice(json_field(call, "name")),
        signature ? json_pack("{s{sO}}", "google", "thought_signature", signature) : NULL);
    answer_add_arguments(answer, 0, slice_of(text));
}

/* Thoughts are charged as output, and counted apart from it. */
static void decode_usage(struct answer *answer, const json_t *usage)
{
    int64_t thoughts = adapter_count(usage, "thoughtsTokenCount");

    answer->usage = (struct model_usage){
        .input_tokens = adapter_count(usage, "promptTokenCount") +
                        adapter_count(usage, "toolUsePromptTokenCount"),
        .output_tokens = adapter_count(usage, "candidatesTokenCount") + thoughts,
        .cached_tokens = adapter_count(usage, "cachedContentTokenCount"),
        .reasoning_tokens = thoughts,
    };
    answer->is_usage_final = answer->finish_reason != NULL;
}

static void decode(struct answer *answer, const json_t *event)
{
    static const struct translation reasons[] = {
        {"STOP", "stop"},
        {"OTHER", "stop"},
        {"MAX_TOKENS", "length"},
        {"CONTINUATION", "length"},
        {"MALFORMED_FUNCTION_CALL", "malformed_function_call"},
        {"MALFORMED_RESPONSE", "malformed_function_call"},
        {"UNEXPECTED_TOOL_CALL", "malformed_function_call"},
        {"TOO_MANY_TOOL_CALLS", "malformed_function_call"},
        {"MISSING_THOUGHT_SIGNATURE", "malformed_function_call"},
        {NULL, "content_filter"},
    };
    const json_t *candidate = json_array_get(json_field(event, "candidates"), 0);
    const json_t *reason = json_field(candidate, "finishReason");
    json_t *part;
    size_t i;

    json_array_foreach (json_inner(candidate, "content", "parts"), i, part) {
        if (json_field(part, "functionCall"))
            decode_call(answer, json_field(part, "functionCall"),
                        json_field(part, "thoughtSignature"));
        else if (json_is_true(json_field(part, "thought")))
            answer_add_reasoning(answer, json_slice(json_field(part, "text")));
        else
            answer_add_text(answer, json_slice(json_field(part, "text")));
    }
    if (reason || json_inner(event, "promptFeedback", "blockReason"))
        answer->finish_reason = adapter_translate(reasons, reason);
    if (json_field(event, "usageMetadata"))
        decode_usage(answer, json_field(event, "usageMetadata"));
}

static char *list_path(const json_t *page)
{
    struct slice token = json_slice(json_field(page, "nextPageToken"));

    if (!page)
        return xstrdup("/v1beta/models?pageSize=1000");
    return token.len ? adapter_path("/v1beta/models?pageSize=1000&pageToken=", token, "") : NULL;
}

static bool describe(const json_t *item, struct model *model)
{
    struct slice name = json_slice(json_field(item, "name"));

    model->has_images = true;
    model->max_output = adapter_count(item, "outputTokenLimit");
    return adapter_lists(json_field(item, "supportedGenerationMethods"), "generateContent") &&
           slice_take_prefix(&name, "models/") &&
           slice_copy(name, model->remote_id, MODEL_NAME_SIZE);
}

const struct adapter gemini_adapter = {
    .kind = "gemini",
    .key_header = "x-goog-api-key: ",
    .chat_path = chat_path,
    .encode = encode,
    .decode = decode,
    .list_path = list_path,
    .list_key = "models",
    .describe = describe,
};
