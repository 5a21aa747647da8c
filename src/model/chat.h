/* A request in OpenAI's shape, checked and measured. Adapters rely on these checks. No I/O. */
#pragma once

#include "base/json.h"

#define CHAT_TOKENS_MAX 100000000
#define CHAT_TOOLS_MAX 512

struct chat {
    const json_t *body;
    json_t *messages, *tools;
    int64_t max_tokens; /* 0 if none was asked for */
    size_t text_bytes, image_count;
    bool has_linked_images;
};

/* Borrows `body`. A field that could cost more than its tokens is refused by name. */
int chat_parse(const json_t *body, struct chat *ret_chat, struct error *err);

/* The tokens of input that are reserved, and those that are charged if the provider does not say.
 */
int64_t chat_input_bound(const struct chat *chat);
int64_t chat_input_estimate(const struct chat *chat);
int64_t tokens_estimate(size_t bytes);

/* A new object with the fields that an OpenAI-compatible provider takes as they are. */
json_t *chat_options(const struct chat *chat);
/* A new array of the stop sequences, or NULL. */
json_t *chat_stops(const struct chat *chat);

bool message_is_from(const json_t *message, const char *role);
bool message_is_instruction(const json_t *message);
/* The content as a new array of {"type": "text"} and {"type": "image_url"}. */
json_t *message_parts(const json_t *message);

struct chat_image {
    struct slice url;
    struct slice media_type, base64; /* empty unless the image is inside the URL */
};

/* False for a part that is text. */
bool part_is_image(const json_t *part, struct chat_image *ret_image);

/* A tool call's arguments as a new object, also if the model wrote something else. */
json_t *tool_call_arguments(const json_t *call);

/* The member of a member, as json_field() has it. */
json_t *json_inner(const json_t *object, const char *key, const char *inner_key);
bool json_field_is(const json_t *object, const char *key, const char *text);
