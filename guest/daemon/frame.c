#include "daemon/frame.h"

#include <errno.h>
#include <sys/param.h>

int frame_decode(struct frame_decoder *decoder, struct slice *input, struct error *err)
{
    uint32_t flags = 0, length = 0;
    struct slice taken;

    while (decoder->header_len < FRAME_HEADER_SIZE) {
        if (!slice_take(input, 1, &taken))
            return 0;
        decoder->header[decoder->header_len++] = taken.ptr[0];
    }

    struct slice header = {decoder->header, FRAME_HEADER_SIZE};
    slice_take_be(&header, 1, &flags);
    slice_take_be(&header, 4, &length);
    if (flags == FRAME_COMPRESSED)
        return fail(err, -EINVAL, "compressed frames are not supported");
    if (flags != FRAME_MESSAGE)
        return fail(err, -EINVAL, "a request's frame has the flags %#x", flags);
    if (length > decoder->message.max)
        return fail(err, -EFBIG, "a frame of %u bytes is over the limit of %zu", length,
                    decoder->message.max);

    slice_take(input, MIN(input->len, length - decoder->message.len), &taken);
    buffer_append(&decoder->message, taken);
    return decoder->message.len == length;
}

void frame_reset(struct frame_decoder *decoder)
{
    decoder->header_len = 0;
    buffer_free(&decoder->message);
}

struct slice frame_header(enum frame_flags flags, size_t length,
                          char header[static FRAME_HEADER_SIZE])
{
    header[0] = (char)flags;
    for (size_t i = FRAME_HEADER_SIZE - 1; i > 0; i--, length >>= 8)
        header[i] = (char)(length & 0xff);
    return (struct slice){header, FRAME_HEADER_SIZE};
}
