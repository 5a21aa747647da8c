#include "daemon/interpreter/lines.h"

void line_format(struct buffer *out, const char *word, struct slice argument)
{
    buffer_printf(out, "%s ", word);
    for (size_t i = 0; i < argument.len; i++) {
        char byte = argument.ptr[i];

        if (byte == '\n')
            buffer_append(out, SLICE("\\n"));
        else if (byte == '\\')
            buffer_append(out, SLICE("\\\\"));
        else
            buffer_append_byte(out, byte);
    }
    buffer_append_byte(out, '\n');
}

void line_reader_free(struct line_reader *reader)
{
    buffer_free(&reader->partial);
    claim_release(&reader->claim);
    reader->dropping = reader->delivered = false;
}

static void keep(struct line_reader *reader, struct slice piece)
{
    if (reader->dropping || piece.len == 0)
        return;
    if (!claim_resize(&reader->claim, reader->partial.len + piece.len) ||
        !buffer_append(&reader->partial, piece)) {
        line_reader_free(reader);
        reader->dropping = true;
    }
}

bool line_reader_next(struct line_reader *reader, struct slice *input, struct line *ret_line)
{
    struct slice text;

    if (reader->delivered)
        line_reader_free(reader);
    if (!slice_take_until(input, '\n', &text)) {
        keep(reader, *input);
        *input = (struct slice){};
        return false;
    }
    if (reader->partial.len > 0 || reader->dropping) {
        keep(reader, text);
        text = buffer_slice(&reader->partial);
        reader->delivered = true;
    }

    *ret_line = (struct line){.dropped = reader->dropping};
    slice_take_field(&text, ' ', &ret_line->word);
    ret_line->argument = text;
    return true;
}
