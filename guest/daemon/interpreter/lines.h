/* The lines of guest/kernels/README.md, written and read without I/O. */
#pragma once

#include "base/buffer.h"
#include "daemon/interpreter/budget.h"

#define LINE_MAX_SIZE (64 * MIB)

/* Appends "WORD ARGUMENT\n", with the argument escaped. */
void line_format(struct buffer *out, const char *word, struct slice argument);

struct line {
    struct slice word, argument;
    bool dropped; /* there was no room for it, and both slices are empty */
};

/* Holds the start of a line until its end comes. */
struct line_reader {
    struct buffer partial;
    struct claim claim;
    bool dropping;
    bool delivered; /* `partial` is a whole line that the caller has seen */
};

#define LINE_READER ((struct line_reader){.partial = BUFFER(LINE_MAX_SIZE)})

/* Consumes `input` up to the next line end. False if it ran out first. The line is valid until
 * the next call, and as long as the input's bytes are. */
bool line_reader_next(struct line_reader *reader, struct slice *input, struct line *ret_line);
void line_reader_free(struct line_reader *reader);
