/* The envelopes of Connect streams: a byte of flags, a big-endian length, and the message. */
#pragma once

#include "base/buffer.h"

#define FRAME_HEADER_SIZE 5

enum frame_flags {
    FRAME_MESSAGE = 0,
    FRAME_COMPRESSED = 1,
    FRAME_END = 2,
};

/* Start from zeroes, with a ceiling on `message`. */
struct frame_decoder {
    char header[FRAME_HEADER_SIZE];
    size_t header_len;
    struct buffer message;
};

/* Consumes `input` up to the end of a frame. Returns 1 once `message` is whole, and 0 if it needs
 * more. A frame that is too long (-EFBIG) or not a plain message (-EINVAL) fails at its header. */
int frame_decode(struct frame_decoder *decoder, struct slice *input, struct error *err);
/* Readies the decoder for the next frame, and frees its memory. */
void frame_reset(struct frame_decoder *decoder);

struct slice frame_header(enum frame_flags flags, size_t length,
                          char header[static FRAME_HEADER_SIZE]);
