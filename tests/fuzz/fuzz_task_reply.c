/* Whatever a model says becomes cells that can run or be refused, and an output stays short. */
#include <stdlib.h>

#include "task/excerpt.h"
#include "task/reply.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check(json_t *cells)
{
    for (size_t i = 0; i < json_array_size(cells); i++) {
        const json_t *cell = json_array_get(cells, i);
        if (json_is_string(json_field(cell, "code")) == json_is_string(json_field(cell, "problem")))
            abort();
    }
    json_decref(cells);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice text = {(const char *)data, size};
    _auto_json_ json_t *message = NULL;
    struct excerpt excerpt = {0};
    struct error err;

    check(reply_fences(text));
    if (json_parse(text, &message, &err) == 0)
        check(reply_calls(message));

    for (size_t i = 0; i < size % 50; i++)
        excerpt_add(&excerpt, text);
    _auto_json_ json_t *shown = excerpt_to_json(&excerpt);
    if (!shown || json_string_length(shown) > 3 * 2 * EXCERPT_HALF + 100)
        abort();
    return 0;
}
