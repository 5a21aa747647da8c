#include "job/lines.h"

#include <errno.h>

static int on_line(struct event_lines *lines, struct error *err)
{
    _auto_json_ json_t *event = NULL;

    if (lines->is_flat)
        json_empty_nested(&lines->pending);
    if (json_parse_request(buffer_slice(&lines->pending), &event, err) < 0)
        return fail_context(err, "an event is malformed");
    return lines->on_event(lines->context, event, err);
}

int event_lines_receive(struct event_lines *lines, struct slice piece, struct error *err)
{
    int r = 0;

    while (r == 0 && piece.len > 0) {
        struct slice part = piece;
        bool complete = slice_take_until(&piece, '\n', &part);

        if (!buffer_append(&lines->pending, part))
            return fail(err, -EFBIG, "the sandbox sent a result that is too large");
        if (!complete)
            break;
        r = on_line(lines, err);
        buffer_clear(&lines->pending);
    }
    return r;
}
