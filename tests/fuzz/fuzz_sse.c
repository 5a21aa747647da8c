/* The events do not depend on where a stream is split, and every adapter survives any of them. */
#include <stdlib.h>

#include "model/adapter.h"
#include "model/sse.h"

#define EVENT_MAX 2048

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static json_t *read_events(struct slice stream, size_t step)
{
    _cleanup_(sse_reader_free) struct sse_reader reader = SSE_READER(EVENT_MAX);
    json_t *events = json_array();
    struct slice piece, data;
    int r = 0;

    while (r == 0 && stream.len > 0) {
        slice_take(&stream, step < stream.len ? step : stream.len, &piece);
        while ((r = sse_next(&reader, &piece, &data)) > 0)
            json_array_append_new(events, json_from_bytes(data));
    }
    json_array_append_new(events, json_integer(r));
    return events;
}

static void check_delta(const json_t *delta, void *context)
{
    (void)context;
    if (json_object_size(delta) != 1)
        abort();
}

/* What comes out must be fit to send back. */
static void decode_all(const struct adapter *adapter, const json_t *events)
{
    _cleanup_(answer_free) struct answer answer = ANSWER_EMPTY;
    struct error err;
    struct chat chat;

    answer.emit = check_delta;
    for (size_t i = 0; i < json_array_size(events); i++) {
        _auto_json_ json_t *event = NULL;

        if (json_parse_object(json_slice(json_array_get(events, i)), &event, &err) == 0)
            adapter->decode(&answer, event);
    }
    _auto_json_ json_t *body = json_pack("{s[o]}", "messages", answer_conclude(&answer));
    if (chat_parse(body, &chat, &err) < 0 || answer.usage.input_tokens < 0 ||
        answer.usage.output_tokens < 0)
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice stream = {(const char *)data, size};
    _auto_json_ json_t *whole = read_events(stream, size),
                       *split = read_events(stream, 1 + size % 3);

    if (!json_equal(whole, split))
        abort();
    decode_all(&openai_adapter, whole);
    decode_all(&anthropic_adapter, whole);
    decode_all(&gemini_adapter, whole);
    return 0;
}
