#include "http/stream.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"

/* Storage doubles whenever a read fills it. */
#define STORAGE_MIN (16 * KIB)
#define STORAGE_MAX (256 * KIB)

static ssize_t plain_read(struct stream *stream, char *bytes, size_t size)
{
    ssize_t count = TEMP_FAILURE_RETRY(recv(stream->fd, bytes, size, MSG_DONTWAIT));

    stream->drained = count < (ssize_t)size;
    return count < 0 ? -errno : count;
}

static ssize_t plain_write(struct stream *stream, const struct slice *parts, size_t count)
{
    struct iovec vectors[STREAM_PARTS_MAX];
    struct msghdr message = {.msg_iov = vectors, .msg_iovlen = MIN(count, STREAM_PARTS_MAX)};

    for (size_t i = 0; i < message.msg_iovlen; i++)
        vectors[i] = (struct iovec){(void *)parts[i].ptr, parts[i].len};

    ssize_t sent = TEMP_FAILURE_RETRY(sendmsg(stream->fd, &message, MSG_NOSIGNAL | MSG_DONTWAIT));
    return sent < 0 ? -errno : sent;
}

static void plain_finish(struct stream *stream)
{
    shutdown(stream->fd, SHUT_WR);
}

static const struct transport plain = {plain_read, plain_write, plain_finish, NULL};

struct stream stream_of(int fd)
{
    return (struct stream){
        .fd = fd, .transport = &plain, .read_events = POLLIN, .write_events = POLLOUT};
}

struct stream take_stream(struct stream *stream)
{
    struct stream taken = *stream;

    *stream = STREAM_CLOSED;
    return taken;
}

void stream_close(struct stream *stream)
{
    if (stream->session)
        stream->transport->release(stream);
    close_fd(&stream->fd);
    free(stream->storage);
    *stream = STREAM_CLOSED;
}

void stream_reset_on_close(struct stream *stream)
{
    struct linger at_once = {.l_onoff = 1};

    (void)setsockopt(stream->fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
}

bool stream_is_plain(const struct stream *stream)
{
    return stream->transport == &plain;
}

bool stream_peer_gone(const struct stream *stream)
{
    return fd_wait(stream->fd, POLLRDHUP, 0) != -ETIMEDOUT;
}

/* Moves what is unread to the start of the storage. */
static void make_room(struct stream *stream)
{
    size_t kept = stream->unread.len;
    bool was_filled =
        !stream->storage || stream->unread.ptr + kept == stream->storage + stream->capacity;

    if (stream->storage && kept > 0)
        memmove(stream->storage, stream->unread.ptr, kept);
    if (was_filled && stream->capacity < STORAGE_MAX) {
        stream->capacity = MAX(STORAGE_MIN, stream->capacity * 2);
        stream->storage = xreallocarray(stream->storage, stream->capacity, 1);
    }
    stream->unread = (struct slice){stream->storage, kept};
}

ssize_t stream_try_fill_at_most(struct stream *stream, size_t limit)
{
    make_room(stream);
    size_t kept = stream->unread.len;
    if (kept == stream->capacity)
        return -ENOBUFS;

    ssize_t count = stream->transport->read(stream, stream->storage + kept,
                                            MIN(limit, stream->capacity - kept));
    if (count > 0) {
        stream->unread.len += (size_t)count;
        stream->bytes_read += (uint64_t)count;
    }
    return count;
}

ssize_t stream_try_fill(struct stream *stream)
{
    return stream_try_fill_at_most(stream, SIZE_MAX);
}

ssize_t stream_fill(struct stream *stream, int64_t deadline)
{
    ssize_t count = stream->drained ? -EAGAIN : stream_try_fill(stream);

    while (count == -EAGAIN) {
        int r = fd_wait(stream->fd, stream->read_events, deadline);
        count = r < 0 ? r : stream_try_fill(stream);
    }
    return count;
}

void stream_shrink(struct stream *stream)
{
    if (stream->unread.len > 0)
        return;

    free(take_ptr(&stream->storage));
    stream->capacity = 0;
    stream->unread = (struct slice){0};
}

int stream_try_write(struct stream *stream, struct slice *parts, size_t count)
{
    for (size_t first = 0; first < count;) {
        if (parts[first].len == 0) {
            first++;
            continue;
        }
        ssize_t written = stream->transport->write(stream, parts + first, count - first);
        if (written < 0)
            return (int)written;

        stream->bytes_written += (uint64_t)written;
        for (size_t i = first, left = (size_t)written; left > 0; i++) {
            struct slice sent;
            slice_take(&parts[i], MIN(left, parts[i].len), &sent);
            left -= sent.len;
        }
    }
    return 0;
}

static int write_all(struct stream *stream, const struct slice *parts, size_t count,
                     int64_t stall_ms, int64_t deadline)
{
    struct slice left[STREAM_PARTS_MAX];

    if (count > STREAM_PARTS_MAX)
        return -EINVAL;
    memcpy(left, parts, count * sizeof *parts);

    for (;;) {
        int r = stream_try_write(stream, left, count);
        if (r != -EAGAIN)
            return r;
        r = fd_wait(stream->fd, stream->write_events, MIN(deadline, deadline_in(stall_ms)));
        if (r < 0)
            return r;
    }
}

int stream_write(struct stream *stream, const struct slice *parts, size_t count, int64_t stall_ms)
{
    return write_all(stream, parts, count, stall_ms, NO_DEADLINE);
}

int stream_write_by(struct stream *stream, const struct slice *parts, size_t count,
                    int64_t deadline)
{
    return write_all(stream, parts, count, INT64_MAX, deadline);
}

static int copy_file(struct stream *stream, int fd, off_t offset, uint64_t count, int64_t stall_ms)
{
    _auto_free_ char *block = xreallocarray(NULL, STORAGE_MAX, 1);

    while (count > 0) {
        ssize_t got = TEMP_FAILURE_RETRY(pread(fd, block, MIN(count, STORAGE_MAX), offset));
        if (got <= 0)
            return got < 0 ? -errno : -ENODATA;

        int r = stream_write(stream, &(struct slice){block, (size_t)got}, 1, stall_ms);
        if (r < 0)
            return r;
        offset += got;
        count -= (uint64_t)got;
    }
    return 0;
}

int stream_write_file(struct stream *stream, int fd, off_t offset, uint64_t count, int64_t stall_ms)
{
    while (count > 0 && stream_is_plain(stream)) {
        ssize_t sent = TEMP_FAILURE_RETRY(sendfile(stream->fd, fd, &offset, MIN(count, INT32_MAX)));
        if (sent == 0)
            return -ENODATA;
        if (sent > 0) {
            stream->bytes_written += (uint64_t)sent;
            count -= (uint64_t)sent;
            continue;
        }
        if (errno == EINVAL) /* not every file can be spliced */
            break;

        int r = errno == EAGAIN ? fd_wait(stream->fd, POLLOUT, deadline_in(stall_ms)) : -errno;
        if (r < 0)
            return r;
    }
    return count > 0 ? copy_file(stream, fd, offset, count, stall_ms) : 0;
}
