#include "model/answer.h"

#include <stdlib.h>
#include <string.h>

#include "base/random.h"

#define CALL_ID_PREFIX "call_"

void answer_free(struct answer *answer)
{
    for (size_t i = 0; i < answer->call_count; i++) {
        json_decref(answer->calls[i].head);
        buffer_free(&answer->calls[i].arguments);
    }
    free(answer->calls);
    json_decref(answer->thoughts);
    buffer_free(&answer->text);
    buffer_free(&answer->reasoning);
}

static bool make_room(struct answer *answer, size_t count)
{
    answer->is_too_large |= count > ANSWER_BYTES_MAX - answer->bytes;
    if (!answer->is_too_large)
        answer->bytes += count;
    return !answer->is_too_large;
}

static bool keep(struct answer *answer, struct buffer *buffer, struct slice text)
{
    return text.len > 0 && make_room(answer, text.len) && buffer_append(buffer, text);
}

/* Takes over `delta`. */
static void emit(struct answer *answer, json_t *delta)
{
    if (answer->emit)
        answer->emit(delta, answer->context);
    json_decref(delta);
}

/* Takes over `change`. */
static void emit_call(struct answer *answer, const struct answer_call *call, json_t *change)
{
    json_object_set_new(change, "index", json_integer(call - answer->calls));
    emit(answer, json_pack("{s[o]}", "tool_calls", change));
}

void answer_add_text(struct answer *answer, struct slice text)
{
    if (keep(answer, &answer->text, text))
        emit(answer, json_pack("{so}", "content", json_from_bytes(text)));
}

void answer_add_reasoning(struct answer *answer, struct slice text)
{
    if (keep(answer, &answer->reasoning, text))
        emit(answer, json_pack("{so}", "reasoning_content", json_from_bytes(text)));
}

void answer_open_call(struct answer *answer, int64_t wire_index, struct slice id, struct slice name,
                      json_t *extra)
{
    _auto_json_ json_t *owned_extra = extra;
    char made_up[32] = CALL_ID_PREFIX;

    answer->is_too_large |= answer->call_count == ANSWER_CALLS_MAX;
    if (!make_room(answer, id.len + name.len))
        return;
    if (id.len == 0) {
        random_text(made_up + strlen(CALL_ID_PREFIX), sizeof made_up - strlen(CALL_ID_PREFIX),
                    RANDOM_ALPHANUMERIC);
        id = slice_of(made_up);
    }

    json_t *head =
        json_pack("{so ss s{so ss} sO*}", "id", json_from_bytes(id), "type", "function", "function",
                  "name", json_from_bytes(name), "arguments", "", "extra_content", owned_extra);
    answer->calls = xreallocarray(answer->calls, answer->call_count + 1, sizeof *answer->calls);
    struct answer_call *call = &answer->calls[answer->call_count++];
    *call = (struct answer_call){wire_index, head, BUFFER(ANSWER_BYTES_MAX)};
    emit_call(answer, call, json_copy(head));
}

struct answer_call *answer_find_call(struct answer *answer, int64_t wire_index)
{
    for (size_t i = answer->call_count; i-- > 0;)
        if (answer->calls[i].wire_index == wire_index)
            return &answer->calls[i];
    return NULL;
}

static void add_arguments(struct answer *answer, struct answer_call *call, struct slice text)
{
    if (call && keep(answer, &call->arguments, text))
        emit_call(answer, call,
                  json_pack("{s{so}}", "function", "arguments", json_from_bytes(text)));
}

void answer_add_arguments(struct answer *answer, int64_t wire_index, struct slice text)
{
    add_arguments(answer, answer_find_call(answer, wire_index), text);
}

static json_t *text_or_nothing(const struct buffer *text)
{
    return text->len > 0 ? json_from_bytes(buffer_slice(text)) : NULL;
}

json_t *answer_conclude(struct answer *answer)
{
    json_t *calls = answer->call_count > 0 ? json_array() : NULL;

    for (size_t i = 0; i < answer->call_count; i++) {
        struct answer_call *call = &answer->calls[i];

        if (call->arguments.len == 0)
            add_arguments(answer, call, SLICE("{}"));
        json_object_set_new(json_field(call->head, "function"), "arguments",
                            json_from_bytes(buffer_slice(&call->arguments)));
        json_array_append(calls, call->head);
    }
    /* Gemini, and some local servers, say "stop" after a call. */
    if (calls && slice_is(slice_of(answer->finish_reason), "stop"))
        answer->finish_reason = "tool_calls";

    json_t *content = text_or_nothing(&answer->text) ?: calls ? json_null() : json_string("");
    return json_pack("{ss so so* so*}", "role", "assistant", "content", content,
                     "reasoning_content", text_or_nothing(&answer->reasoning), "tool_calls", calls);
}
