/* Reads server-sent events as the HTML standard defines them, without I/O. Only an event's data
 * is kept: every provider repeats the event's name inside it. */
#pragma once

#include "base/buffer.h"

#define SSE_EVENT_MAX (16 * MIB)

struct sse_reader {
    struct buffer line, data;
    bool has_begun;    /* a byte order mark may no longer come */
    bool follows_cr;   /* so a line feed belongs to the last line's end */
    bool is_delivered; /* `data` is an event that the caller has had */
};

#define SSE_READER(ceiling) ((struct sse_reader){BUFFER(ceiling), BUFFER(ceiling)})

/* Consumes `input` up to the end of the next event. Returns 1 with data that is valid until the
 * next call, 0 once the input is used up, or -EFBIG. */
int sse_next(struct sse_reader *reader, struct slice *input, struct slice *ret_data);
void sse_reader_free(struct sse_reader *reader);
