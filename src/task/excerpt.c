#include "task/excerpt.h"

#include <sys/param.h>

#include "base/utf8.h"

void excerpt_add(struct excerpt *excerpt, struct slice bytes)
{
    for (size_t i = 0; i < bytes.len; i++, excerpt->total++) {
        char *half = excerpt->total < EXCERPT_HALF ? excerpt->head : excerpt->tail;
        /* Some providers refuse a NUL. */
        half[excerpt->total % EXCERPT_HALF] = (char)(bytes.ptr[i] ?: ' ');
    }
}

json_t *excerpt_to_json(const struct excerpt *excerpt)
{
    _auto_buffer_ struct buffer text = BUFFER(2 * EXCERPT_HALF + 100);
    struct slice head = {excerpt->head, MIN(excerpt->total, EXCERPT_HALF)};
    size_t at = head.len;

    if (excerpt->total > 2 * (size_t)EXCERPT_HALF) {
        head.len = utf8_boundary(head);
        at = excerpt->total - EXCERPT_HALF;
        while (at < excerpt->total && (excerpt->tail[at % EXCERPT_HALF] & 0xc0) == 0x80)
            at++;
    }
    buffer_append(&text, head);
    if (at > head.len)
        buffer_printf(&text, "\n[%zu bytes left out]\n", at - head.len);
    for (; at < excerpt->total; at++)
        buffer_append_byte(&text, excerpt->tail[at % EXCERPT_HALF]);
    return json_from_bytes(buffer_slice(&text));
}
