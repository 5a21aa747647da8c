/* OpenAI's chat completions, and the many servers that imitate them. */
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "ledger/amount.h"
#include "model/adapter.h"

static char *chat_path(const struct model *model)
{
    (void)model;
    return xstrdup("/chat/completions");
}

/* OpenAI's reasoning models refuse the older name, and several imitators ignore the newer. */
static const char *limit_field(const char *url)
{
    return strstr(url, "api.openai.com/") || strstr(url, ".azure.com/") ? "max_completion_tokens"
                                                                        : "max_tokens";
}

/* Without what another provider, or a client's library, has added. */
static json_t *encode_message(const json_t *message)
{
    static const char *const kept[] = {"role", "content", "name", "tool_call_id",
                                       "reasoning_content"};
    json_t *encoded = json_pack("{sn}", "content"), *call;
    _auto_json_ json_t *calls = json_array();
    size_t index;

    for (size_t i = 0; i < ARRAY_SIZE(kept); i++)
        json_object_set(encoded, kept[i], json_field(message, kept[i]));
    /* OpenAI takes either, and most others only this one. */
    if (message_is_instruction(message))
        json_object_set_new(encoded, "role", json_string("system"));

    json_array_foreach (json_field(message, "tool_calls"), index, call)
        json_array_append_new(calls, json_pack("{sO ss s{sO sO}}", "id", json_field(call, "id"),
                                               "type", "function", "function", "name",
                                               json_inner(call, "function", "name"), "arguments",
                                               json_inner(call, "function", "arguments")));
    if (json_array_size(calls) > 0)
        json_object_set(encoded, "tool_calls", calls);
    return encoded;
}

static json_t *encode(const struct chat *chat, const struct model *model, const char *url,
                      int64_t max_tokens)
{
    json_t *messages = json_array();

    for (size_t i = 0; i < json_array_size(chat->messages); i++)
        json_array_append_new(messages, encode_message(json_array_get(chat->messages, i)));

    json_t *body =
        json_pack("{ss so sO* sI sb s{sb}}", "model", model->remote_id, "messages", messages,
                  "tools", chat->tools, limit_field(url), (json_int_t)max_tokens, "stream", true,
                  "stream_options", "include_usage", true);
    json_object_update_new(body, chat_options(chat));
    return body;
}

/* Some servers give every call the same index, or none, so a new id also starts a new call. */
static void decode_call(struct answer *answer, const json_t *change)
{
    int64_t index = adapter_count(change, "index");
    const struct answer_call *open = answer_find_call(answer, index);
    json_t *id = json_field(change, "id"), *arguments = json_inner(change, "function", "arguments");
    _auto_free_ char *text = json_is_object(arguments) ? json_to_text(arguments) : NULL;

    if (!open || (json_slice(id).len > 0 && !json_equal(id, json_field(open->head, "id"))))
        answer_open_call(answer, index, json_slice(id),
                         json_slice(json_inner(change, "function", "name")), NULL);
    answer_add_arguments(answer, index, text ? slice_of(text) : json_slice(arguments));
}

static void decode_usage(struct answer *answer, const json_t *usage)
{
    int64_t input = adapter_count(usage, "prompt_tokens");

    if (input == 0)
        return;
    answer->usage = (struct model_usage){
        .input_tokens = input,
        /* Some count reasoning in the total alone. */
        .output_tokens = MAX(adapter_count(usage, "completion_tokens"),
                             adapter_count(usage, "total_tokens") - input),
        .cached_tokens = adapter_count(json_field(usage, "prompt_tokens_details"), "cached_tokens"),
        .reasoning_tokens =
            adapter_count(json_field(usage, "completion_tokens_details"), "reasoning_tokens"),
    };
    answer->is_usage_final = true;
}

static void decode(struct answer *answer, const json_t *event)
{
    static const struct translation reasons[] = {
        {"length", "length"}, {"content_filter", "content_filter"}, {NULL, "stop"}};
    const json_t *choice = json_array_get(json_field(event, "choices"), 0);
    const json_t *delta = json_field(choice, "delta") ?: json_field(choice, "message");
    const json_t *calls = json_field(delta, "tool_calls");
    const json_t *reason = json_field(choice, "finish_reason");

    answer_add_reasoning(answer, json_slice(json_field(delta, "reasoning_content")
                                                ?: json_field(delta, "reasoning")));
    answer_add_text(answer, json_slice(json_field(delta, "content")));
    answer_add_text(answer, json_slice(json_field(delta, "refusal")));
    for (size_t i = 0; i < json_array_size(calls); i++)
        decode_call(answer, json_array_get(calls, i));

    if (json_slice(reason).len > 0)
        answer->finish_reason = adapter_translate(reasons, reason);
    decode_usage(answer, json_field(event, "usage"));
}

/* Only OpenRouter has pages. Its link is a path on the same host. */
static char *list_path(const json_t *page)
{
    const char *next = json_string_value(json_inner(page, "links", "next"));
    const char *query = next ? strchr(next, '?') : NULL;

    return page && !query ? NULL : xasprintf("/models%s", query ?: "");
}

/* OpenRouter gives dollars for one token as text, and "-1" for a price that varies. */
static int64_t read_price(const json_t *item, const char *key)
{
    const char *text = json_string_value(json_inner(item, "pricing", key));
    char *end;

    if (!text || !*text)
        return NO_PRICE;
    double price = strtod(text, &end) * PRICED_TOKENS * CREDIT;
    if (*end || !(price >= 0 && price <= (double)AMOUNT_MAX))
        return NO_PRICE;
    return price > 0 ? MAX(llround(price), 1) : 0;
}

static bool describe(const json_t *item, struct model *model)
{
    const json_t *parameters = json_field(item, "supported_parameters");
    const json_t *outputs = json_inner(item, "architecture", "output_modalities");
    int64_t context = adapter_count(item, "context_length") ?: adapter_count(item, "max_model_len");
    int64_t output = adapter_count(json_field(item, "top_provider"), "max_completion_tokens");

    /* A fee for each request is one that we could not pass on. */
    if (read_price(item, "request") <= 0) {
        model->input_price = read_price(item, "prompt");
        model->cached_price = read_price(item, "input_cache_read");
        model->output_price = read_price(item, "completion");
    }
    model->has_tools = !parameters || adapter_lists(parameters, "tools");
    model->has_images =
        adapter_lists(json_inner(item, "architecture", "input_modalities"), "image");
    /* The prompt must fit in the context too. */
    model->max_output = context > 0 ? MIN(output ?: context, context / 2) : output;

    return (!outputs || adapter_lists(outputs, "text")) &&
           slice_copy(json_slice(json_field(item, "id")), model->remote_id, MODEL_NAME_SIZE);
}

const struct adapter openai_adapter = {
    .kind = "openai",
    .key_header = "Authorization: Bearer ",
    .chat_path = chat_path,
    .encode = encode,
    .decode = decode,
    .list_path = list_path,
    .list_key = "data",
    .describe = describe,
};
