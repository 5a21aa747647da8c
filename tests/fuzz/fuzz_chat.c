/* Whatever passes the checks of a request, every adapter can encode. */
#include <stdlib.h>

#include "model/adapter.h"
#include "model/rules.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const kinds[] = {"openai", "anthropic", "gemini"};
    static const struct model_rules rules = {.of[MODEL_KIND_CODING].words = "```,code, ,função"};
    static const struct model model = {.remote_id = "m"};
    _auto_json_ json_t *body = NULL;
    char grounds[GUESS_GROUNDS_SIZE];
    struct error err;
    struct chat chat;

    if (json_parse_request((struct slice){(const char *)data, size}, &body, &err) < 0 ||
        chat_parse(body, &chat, &err) < 0)
        return 0;
    if (chat_input_estimate(&chat) <= 0 || chat_input_bound(&chat) < chat_input_estimate(&chat) ||
        model_kind_guess(&rules, &chat, grounds) == MODEL_KIND_GUESS)
        abort();

    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
        _auto_json_ json_t *sent = adapter_find(kinds[i])->encode(&chat, &model, "http://p", 9);
        if (!sent)
            abort();
    }
    return 0;
}
