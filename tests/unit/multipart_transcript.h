/* Runs the multipart parser over a body, for the unit test and the fuzz target. */
#pragma once

#include <sys/param.h>

#include "daemon/files/multipart.h"

/* Appends "<name|filename|" content ">" for each part. Returns what the parser made of it all. */
static inline int transcribe(struct slice type, struct slice body, size_t read_size,
                             struct buffer *out)
{
    struct multipart parser;
    struct slice piece = {0};
    struct error err;

    int r = multipart_init(&parser, type, &err);
    while (r >= 0 && piece.len + body.len > 0) {
        if (piece.len == 0)
            slice_take(&body, MIN(read_size, body.len), &piece);
        r = multipart_next(&parser, &piece, &err);
        if (r == MULTIPART_BEGIN)
            buffer_printf(out, "<%s|%s|", parser.name, parser.filename);
        if (r == MULTIPART_CONTENT)
            buffer_append(out, parser.content);
        if (r == MULTIPART_END)
            buffer_append_byte(out, '>');
    }
    return r < 0 ? r : multipart_finish(&parser, &err);
}
