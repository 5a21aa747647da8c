#include "model/adapter.h"

#include <string.h>

#include "base/encoding.h"

const struct adapter *adapter_find(const char *kind)
{
    static const struct adapter *const adapters[] = {&openai_adapter, &anthropic_adapter,
                                                     &gemini_adapter, NULL};

    for (const struct adapter *const *adapter = adapters; *adapter; adapter++)
        if (strcmp((*adapter)->kind, kind) == 0)
            return *adapter;
    return NULL;
}

const char *adapter_translate(const struct translation *table, const json_t *word)
{
    while (table->from && !slice_is(json_slice(word), table->from))
        table++;
    return table->to;
}

int64_t adapter_count(const json_t *object, const char *key)
{
    int64_t count = 0;
    struct error unused;

    return json_read_int(object, key, 0, CHAT_TOKENS_MAX, &count, &unused) > 0 ? count : 0;
}

void adapter_add_to_turn(json_t *turns, const char *role, const char *key, json_t *part)
{
    json_t *last = json_array_get(turns, json_array_size(turns) - 1);

    if (part && message_is_from(last, role))
        json_array_append_new(json_field(last, key), part);
    else if (part)
        json_array_append_new(turns, json_pack("{ss s[o]}", "role", role, key, part));
}

char *adapter_path(const char *before, struct slice text, const char *after)
{
    _auto_buffer_ struct buffer encoded = BUFFER(3 * text.len);

    percent_encode(&encoded, text);
    return xasprintf("%s%s%s", before, buffer_text(&encoded), after);
}

bool adapter_lists(const json_t *array, const char *word)
{
    for (size_t i = 0; i < json_array_size(array); i++)
        if (slice_is(json_slice(json_array_get(array, i)), word))
            return true;
    return false;
}
