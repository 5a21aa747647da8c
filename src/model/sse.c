#include "model/sse.h"

#include <errno.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* Moves input into `line`. True once that is whole. */
static bool gather_line(struct sse_reader *reader, struct slice *input)
{
    struct slice part;
    size_t length = 0;

    if (reader->follows_cr)
        slice_take_prefix(input, "\n");
    while (length < input->len && input->ptr[length] != '\n' && input->ptr[length] != '\r')
        length++;
    slice_take(input, length, &part);
    buffer_append(&reader->line, part);

    reader->follows_cr = slice_take_prefix(input, "\r");
    return reader->follows_cr || slice_take_prefix(input, "\n");
}

/* True if the line ends an event. */
static bool apply_line(struct sse_reader *reader, struct slice line)
{
    struct slice name;

    if (!reader->has_begun)
        slice_take_prefix(&line, BYTE_ORDER_MARK);
    reader->has_begun = true;

    if (!slice_take_field(&line, ':', &name))
        return reader->data.len > 0;
    if (slice_is(name, "data")) {
        slice_take_prefix(&line, " ");
        buffer_append(&reader->data, line);
        buffer_append_byte(&reader->data, '\n');
    }
    return false;
}

int sse_next(struct sse_reader *reader, struct slice *input, struct slice *ret_data)
{
    if (reader->is_delivered)
        buffer_clear(&reader->data);
    reader->is_delivered = false;

    while (input->len > 0 && !reader->is_delivered) {
        bool is_whole = gather_line(reader, input);

        if (is_whole && !reader->line.overflowed) {
            reader->is_delivered = apply_line(reader, buffer_slice(&reader->line));
            buffer_clear(&reader->line);
        }
        if (reader->line.overflowed || reader->data.overflowed)
            return -EFBIG;
    }
    if (reader->is_delivered)
        *ret_data = (struct slice){reader->data.data, reader->data.len - 1};
    return reader->is_delivered;
}

void sse_reader_free(struct sse_reader *reader)
{
    buffer_free(&reader->line);
    buffer_free(&reader->data);
}
