#include "model/chat.h"

#include <errno.h>
#include <string.h>

#define BYTES_PER_TOKEN 4
/* Providers put text of their own around the messages, and more of it around tools. */
#define FRAME_TOKENS_BOUND 64
#define TOOLS_TOKENS_BOUND 600
#define IMAGE_TOKENS_BOUND 5000
#define IMAGE_TOKENS_ESTIMATE 1000

static const char passed_fields[] =
    "frequency_penalty logit_bias parallel_tool_calls presence_penalty reasoning_effort"
    " response_format seed stop temperature tool_choice top_p verbosity";
static const char own_fields[] = "max_completion_tokens max_tokens messages model stream"
                                 " stream_options tools";
static const char ignored_fields[] = "metadata prompt_cache_key prompt_cache_retention"
                                     " safety_identifier service_tier store user";
static const char roles[] = "system developer user assistant tool";

static bool is_listed(const char *list, struct slice word)
{
    struct slice rest = slice_of(list), listed;

    while (slice_take_field(&rest, ' ', &listed))
        if (slice_equal(listed, word))
            return true;
    return false;
}

json_t *json_inner(const json_t *object, const char *key, const char *inner_key)
{
    return json_field(json_field(object, key), inner_key);
}

bool json_field_is(const json_t *object, const char *key, const char *text)
{
    return slice_is(json_slice(json_field(object, key)), text);
}

bool message_is_from(const json_t *message, const char *role)
{
    return json_field_is(message, "role", role);
}

bool message_is_instruction(const json_t *message)
{
    return message_is_from(message, "system") || message_is_from(message, "developer");
}

json_t *message_parts(const json_t *message)
{
    json_t *content = json_field(message, "content");

    if (json_is_string(content))
        return json_pack("[{ss sO}]", "type", "text", "text", content);
    return content ? json_incref(content) : json_array();
}

bool part_is_image(const json_t *part, struct chat_image *ret_image)
{
    struct slice url = json_slice(json_inner(part, "image_url", "url")), rest = url, type;

    *ret_image = (struct chat_image){.url = url};
    if (slice_take_prefix(&rest, "data:") && slice_take_until(&rest, ';', &type) &&
        slice_starts_with(type, "image/") && slice_take_prefix(&rest, "base64,"))
        *ret_image = (struct chat_image){url, type, rest};
    return json_field_is(part, "type", "image_url");
}

json_t *tool_call_arguments(const json_t *call)
{
    json_t *text = json_inner(call, "function", "arguments"), *arguments = NULL;
    struct error unused;

    if (json_parse_request(json_slice(text), &arguments, &unused) < 0)
        return json_pack("{sO}", "malformed_arguments", text);
    return arguments;
}

static size_t measure(const json_t *value)
{
    return value ? json_dumpb(value, NULL, 0, JSON_COMPACT | JSON_ENCODE_ANY) : 0;
}

static int check_part(struct chat *chat, const json_t *message, const json_t *part,
                      struct error *err)
{
    struct chat_image image;

    if (!part_is_image(part, &image))
        return json_field_is(part, "type", "text") && json_is_string(json_field(part, "text"))
                   ? 0
                   : fail(err, -EINVAL, "a part of 'content' must be a text or an image_url");
    if (!message_is_from(message, "user"))
        return fail(err, -EINVAL, "only a user's message may hold an image");
    if (image.base64.len == 0 && !slice_starts_with(image.url, "https://"))
        return fail(err, -EINVAL, "an image's URL starts with https:// or data:image/TYPE;base64,");

    chat->image_count++;
    chat->has_linked_images |= image.base64.len == 0;
    chat->text_bytes -= image.url.len;
    return 0;
}

static int check_function(const json_t *holder, struct error *err)
{
    if (json_field(holder, "type") && !json_field_is(holder, "type", "function"))
        return fail(err, -EINVAL, "only tools of the type 'function' are supported");
    if (!json_is_string(json_inner(holder, "function", "name")))
        return fail(err, -EINVAL, "'function.name' must be a string");
    return 0;
}

static int check_tool_calls(const json_t *message, struct error *err)
{
    json_t *calls = NULL, *call;
    size_t i;

    if (json_read_array(message, "tool_calls", &calls, err) < 0)
        return err->code;
    json_array_foreach (calls, i, call) {
        if (check_function(call, err) < 0)
            return err->code;
        if (!json_is_string(json_field(call, "id")) ||
            !json_is_string(json_inner(call, "function", "arguments")))
            return fail(err, -EINVAL, "a tool call's 'id' and 'function.arguments' are strings");
    }
    return 0;
}

static int check_message(struct chat *chat, const json_t *message, struct error *err)
{
    _auto_json_ json_t *parts = message_parts(message);

    if (!is_listed(roles, json_slice(json_field(message, "role"))))
        return fail(err, -EINVAL, "'role' must be system, developer, user, assistant or tool");
    if (!json_is_array(parts))
        return fail(err, -EINVAL, "'content' must be a string or an array of parts");
    if (message_is_from(message, "tool") && !json_is_string(json_field(message, "tool_call_id")))
        return fail(err, -EINVAL, "a tool's message needs a 'tool_call_id'");

    chat->text_bytes += measure(message);
    for (size_t i = 0; i < json_array_size(parts); i++)
        if (check_part(chat, message, json_array_get(parts, i), err) < 0)
            return err->code;
    return check_tool_calls(message, err);
}

static int check_fields(const json_t *body, struct error *err)
{
    const char *name;
    json_t *value;

    json_object_foreach ((json_t *)body, name, value) {
        struct slice field = slice_of(name);
        bool asks_nothing = json_is_null(value) || json_is_false(value) ||
                            (slice_is(field, "n") && json_number_value(value) == 1);

        if (!asks_nothing && !is_listed(passed_fields, field) && !is_listed(own_fields, field) &&
            !is_listed(ignored_fields, field))
            return fail(err, -EINVAL, "the field '%.64s' is not supported", name);
    }
    return 0;
}

int chat_parse(const json_t *body, struct chat *ret_chat, struct error *err)
{
    struct chat chat = {.body = body};

    if (check_fields(body, err) < 0 || json_read_array(body, "messages", &chat.messages, err) < 0 ||
        json_read_array(body, "tools", &chat.tools, err) < 0 ||
        json_read_int(body, "max_tokens", 1, CHAT_TOKENS_MAX, &chat.max_tokens, err) < 0 ||
        json_read_int(body, "max_completion_tokens", 1, CHAT_TOKENS_MAX, &chat.max_tokens, err) < 0)
        return err->code;
    if (json_array_size(chat.messages) == 0)
        return fail(err, -EINVAL, "'messages' must hold at least one message");
    if (json_array_size(chat.tools) > CHAT_TOOLS_MAX)
        return fail(err, -EINVAL, "there are more than %d tools", CHAT_TOOLS_MAX);
    if (json_array_size(chat.tools) == 0)
        chat.tools = NULL;

    for (size_t i = 0; i < json_array_size(chat.messages); i++)
        if (check_message(&chat, json_array_get(chat.messages, i), err) < 0)
            return fail_context(err, "messages[%zu]", i);
    for (size_t i = 0; i < json_array_size(chat.tools); i++)
        if (check_function(json_array_get(chat.tools, i), err) < 0)
            return fail_context(err, "tools[%zu]", i);

    chat.text_bytes += measure(chat.tools) + measure(json_field(body, "response_format"));
    *ret_chat = chat;
    return 0;
}

/* No token is shorter than a byte. */
int64_t chat_input_bound(const struct chat *chat)
{
    return (int64_t)(chat->text_bytes + chat->image_count * IMAGE_TOKENS_BOUND) +
           FRAME_TOKENS_BOUND + (chat->tools ? TOOLS_TOKENS_BOUND : 0);
}

int64_t tokens_estimate(size_t bytes)
{
    return (int64_t)((bytes + BYTES_PER_TOKEN - 1) / BYTES_PER_TOKEN);
}

int64_t chat_input_estimate(const struct chat *chat)
{
    return tokens_estimate(chat->text_bytes) + (int64_t)chat->image_count * IMAGE_TOKENS_ESTIMATE;
}

json_t *chat_options(const struct chat *chat)
{
    json_t *options = json_object(), *value;
    const char *name;

    json_object_foreach ((json_t *)chat->body, name, value)
        if (!json_is_null(value) && is_listed(passed_fields, slice_of(name)))
            json_object_set(options, name, value);
    return options;
}

json_t *chat_stops(const struct chat *chat)
{
    json_t *stop = json_field(chat->body, "stop");

    return json_is_string(stop) ? json_pack("[O]", stop) : json_incref(stop);
}
