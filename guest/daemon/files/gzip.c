#include "daemon/files/gzip.h"

#include <errno.h>
#include <stdlib.h>

#define ZLIB_CONST
#include <zlib.h>

#define GZIP_WINDOW (MAX_WBITS + 16)
#define MEMORY_LEVEL 8

struct gzip {
    z_stream stream;
    bool compresses, member_ended;
    gzip_receiver *receive;
    void *context;
    unsigned char output[64 * KIB];
};

static struct gzip *gzip_new(bool compresses, gzip_receiver *receive, void *context)
{
    struct gzip *gzip = xcalloc(1, sizeof *gzip);

    gzip->compresses = compresses;
    gzip->receive = receive;
    gzip->context = context;
    int r = compresses ? deflateInit2(&gzip->stream, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW,
                                      MEMORY_LEVEL, Z_DEFAULT_STRATEGY)
                       : inflateInit2(&gzip->stream, GZIP_WINDOW);
    if (r != Z_OK)
        abort(); /* out of memory, as in xcalloc() */
    return gzip;
}

struct gzip *gzip_new_compressor(gzip_receiver *receive, void *context)
{
    return gzip_new(true, receive, context);
}

struct gzip *gzip_new_decompressor(gzip_receiver *receive, void *context)
{
    return gzip_new(false, receive, context);
}

void gzip_free(struct gzip **gzip)
{
    if (*gzip)
        ((*gzip)->compresses ? deflateEnd : inflateEnd)(&(*gzip)->stream);
    free(take_ptr(gzip));
}

static int run(struct gzip *gzip, struct slice bytes, int flush, struct error *err)
{
    z_stream *stream = &gzip->stream;

    stream->next_in = (const unsigned char *)bytes.ptr;
    stream->avail_in = (unsigned)bytes.len;
    do {
        /* Members may follow one another, as `cat a.gz b.gz` has them. */
        if (gzip->member_ended && stream->avail_in > 0)
            inflateReset(stream);
        stream->next_out = gzip->output;
        stream->avail_out = sizeof gzip->output;

        int r = (gzip->compresses ? deflate : inflate)(stream, flush);
        if (r != Z_OK && r != Z_STREAM_END && r != Z_BUF_ERROR)
            return fail(err, -EINVAL, "the gzip body is corrupt: %s", stream->msg ?: zError(r));
        gzip->member_ended = r == Z_STREAM_END;

        struct slice made = {(char *)gzip->output, sizeof gzip->output - stream->avail_out};
        if (made.len > 0 && gzip->receive(made, gzip->context, err) < 0)
            return err->code;
    } while (stream->avail_in > 0 || stream->avail_out == 0);
    return 0;
}

int gzip_write(struct gzip *gzip, struct slice bytes, struct error *err)
{
    return run(gzip, bytes, Z_NO_FLUSH, err);
}

int gzip_finish(struct gzip *gzip, struct error *err)
{
    if (gzip->compresses)
        return run(gzip, SLICE(""), Z_FINISH, err);
    return gzip->member_ended ? 0 : fail(err, -EINVAL, "the gzip body is cut short");
}
