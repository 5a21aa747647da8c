/* A connection: a non-blocking socket, a transport over it, and the bytes read but not yet used.
 * One thread uses it at a time. Failures are a negative errno, and nothing raises SIGPIPE except
 * sendfile(), splice() and TLS, for which the process must block or ignore it. */
#pragma once

#include <sys/types.h>

#include "base/buffer.h"

#define STREAM_PARTS_MAX 8

struct stream;

/* Neither call blocks. With -EAGAIN they set the stream's `read_events` or `write_events`. */
struct transport {
    ssize_t (*read)(struct stream *stream, char *bytes, size_t size);
    ssize_t (*write)(struct stream *stream, const struct slice *parts, size_t count);
    /* Says that nothing more will be written. */
    void (*finish)(struct stream *stream);
    void (*release)(struct stream *stream);
};

struct stream {
    int fd;
    const struct transport *transport;
    void *session;                   /* the transport's own */
    short read_events, write_events; /* what to poll for after -EAGAIN */
    bool drained;                    /* the last read took all there was, so wait before the next */
    struct slice unread;             /* consume it from the front; it lies in `storage` */
    char *storage;
    size_t capacity;
    uint64_t bytes_read, bytes_written;
};

#define STREAM_CLOSED ((struct stream){.fd = -1})
#define _auto_stream_ _cleanup_(stream_close)

/* Takes over a connected socket, which must not block. */
struct stream stream_of(int fd);
/* Moves a stream out of a variable and leaves a closed one there. */
struct stream take_stream(struct stream *stream);
void stream_close(struct stream *stream);
/* Makes the close look like a failure to the peer, not like an end. */
void stream_reset_on_close(struct stream *stream);

/* Whether the bytes on the socket are the stream's own, so that the kernel may move them. */
bool stream_is_plain(const struct stream *stream);
/* Whether the peer has closed its side. To wait for that, poll `fd` for POLLRDHUP. */
bool stream_peer_gone(const struct stream *stream);

/* Adds to `unread`, which may move. Returns the count, 0 at end of file, or -ETIMEDOUT. */
ssize_t stream_fill(struct stream *stream, int64_t deadline);
/* As stream_fill(), but -EAGAIN in place of waiting. */
ssize_t stream_try_fill(struct stream *stream);
ssize_t stream_try_fill_at_most(struct stream *stream, size_t limit);
/* Gives back the memory of a stream that has nothing unread. */
void stream_shrink(struct stream *stream);

/* Writes everything. -ETIMEDOUT if the peer takes nothing for `stall_ms`. */
int stream_write(struct stream *stream, const struct slice *parts, size_t count, int64_t stall_ms);
int stream_write_by(struct stream *stream, const struct slice *parts, size_t count,
                    int64_t deadline);
/* Writes what fits and takes it off the front of `parts`. -EAGAIN if some is left. */
int stream_try_write(struct stream *stream, struct slice *parts, size_t count);
/* As stream_write(), from a file. -ENODATA if the file ends first. */
int stream_write_file(struct stream *stream, int fd, off_t offset, uint64_t count,
                      int64_t stall_ms);
