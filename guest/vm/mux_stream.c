#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "base/fd.h"
#include "vm/mux_private.h"

#define CREDIT_STEP (MUX_WINDOW / 4)

struct mux_stream *mux_stream_find(const struct mux *mux, uint32_t id)
{
    struct mux_stream *stream;

    LIST_FOREACH (stream, &mux->buckets[id / 2 % MUX_BUCKETS], in_bucket)
        if (stream->id == id)
            break;
    return stream;
}

struct mux_stream *mux_stream_add(struct mux *mux, uint32_t id, int fd)
{
    struct epoll_event event = {EPOLLIN | EPOLLOUT | EPOLLET, {.u32 = id}};

    if (mux->stream_count == MUX_STREAMS_MAX ||
        epoll_ctl(mux->epoll, EPOLL_CTL_ADD, fd, &event) < 0) {
        close_fd(&fd);
        return NULL;
    }

    struct mux_stream *stream = xcalloc(1, sizeof *stream);
    *stream = (struct mux_stream){id, fd, .credit = MUX_WINDOW, .pending = BUFFER(MUX_WINDOW)};
    LIST_INSERT_HEAD(&mux->buckets[id / 2 % MUX_BUCKETS], stream, in_bucket);
    mux->stream_count++;
    return stream;
}

static void set_in_line(struct mux *mux, struct mux_stream *stream, bool wanted)
{
    wanted = wanted && stream->credit > 0 && !stream->sent_end && !stream->closing;
    if (wanted && !stream->in_line)
        TAILQ_INSERT_TAIL(&mux->line, stream, line);
    if (!wanted && stream->in_line)
        TAILQ_REMOVE(&mux->line, stream, line);
    stream->in_line = wanted;
}

static void forget(struct mux *mux, struct mux_stream *stream)
{
    set_in_line(mux, stream, false);
    LIST_REMOVE(stream, in_bucket);
    mux->stream_count--;
    close_fd(&stream->fd);
    buffer_free(&stream->pending);
    free(stream);
}

static void reset_on_close(int fd)
{
    (void)setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1},
                     sizeof(struct linger));
}

void mux_stream_abort(struct mux *mux, struct mux_stream *stream)
{
    if (!stream->closing)
        mux_send(mux, stream->id, FRAME_RESET, SLICE(""));
    reset_on_close(stream->fd);
    forget(mux, stream);
}

/* Returns how much is dealt with. A socket that takes no more may still have its answer to give,
 * so what is meant for it is dropped and the stream goes on. */
static size_t deliver(struct mux *mux, struct mux_stream *stream, struct slice bytes)
{
    ssize_t count = stream->deaf ? 0 : send(stream->fd, bytes.ptr, bytes.len, MSG_NOSIGNAL);

    stream->deaf |= count < 0 && errno != EAGAIN;
    size_t taken = stream->deaf ? bytes.len : (size_t)MAX(count, 0);
    for (stream->delivered += taken; stream->delivered >= CREDIT_STEP && !stream->closing;
         stream->delivered -= CREDIT_STEP)
        mux_send(mux, stream->id, FRAME_CREDIT, SLICE(""));
    return taken;
}

static void close_if_done(struct mux *mux, struct mux_stream *stream)
{
    bool drained = stream->pending.len == 0;

    if (stream->closing && drained) {
        forget(mux, stream);
    } else if (!stream->closing && stream->sent_end &&
               (stream->hung_up || stream->deaf || (stream->got_end && drained))) {
        mux_send(mux, stream->id, FRAME_CLOSE, SLICE(""));
        forget(mux, stream);
    }
}

void mux_stream_on_event(struct mux *mux, struct mux_stream *stream, uint32_t events)
{
    stream->hung_up |= (events & EPOLLHUP) != 0;
    if (events & ~(uint32_t)EPOLLOUT)
        set_in_line(mux, stream, true);

    if (stream->pending.len > 0) {
        buffer_consume(&stream->pending, deliver(mux, stream, buffer_slice(&stream->pending)));
        if (stream->pending.len == 0)
            buffer_free(&stream->pending);
        if (stream->pending.len == 0 && stream->got_end)
            shutdown(stream->fd, SHUT_WR);
    }
    close_if_done(mux, stream);
}

static bool receive(struct mux *mux, struct mux_stream *stream, struct slice bytes)
{
    struct slice taken;

    if (stream->got_end || stream->pending.len + stream->delivered + bytes.len > MUX_WINDOW)
        return false;
    if (stream->pending.len == 0)
        slice_take(&bytes, deliver(mux, stream, bytes), &taken);
    return bytes.len == 0 || buffer_append(&stream->pending, bytes);
}

bool mux_stream_on_frame(struct mux *mux, struct mux_stream *stream, enum frame_kind kind,
                         struct slice payload)
{
    if (stream->closing || (kind == FRAME_DATA && !receive(mux, stream, payload)))
        return false;

    if (kind == FRAME_CREDIT) {
        stream->credit += CREDIT_STEP;
        if (stream->credit > MUX_WINDOW)
            return false;
        set_in_line(mux, stream, true);
    } else if (kind == FRAME_END) {
        stream->got_end = true;
        if (stream->pending.len == 0)
            shutdown(stream->fd, SHUT_WR);
    } else if (kind == FRAME_CLOSE || kind == FRAME_RESET) {
        stream->closing = true;
        set_in_line(mux, stream, false);
        if (kind == FRAME_RESET)
            reset_on_close(stream->fd);
    }
    close_if_done(mux, stream);
    return true;
}

void mux_stream_take_turn(struct mux *mux)
{
    struct mux_stream *stream = TAILQ_FIRST(&mux->line);
    char bytes[MUX_PAYLOAD_MAX];

    set_in_line(mux, stream, false);
    ssize_t count = recv(stream->fd, bytes, MIN(sizeof bytes, stream->credit), 0);
    if (count > 0) {
        mux_send(mux, stream->id, FRAME_DATA, (struct slice){bytes, (size_t)count});
        stream->credit -= (size_t)count;
        set_in_line(mux, stream, true);
    } else if (count == 0) {
        mux_send(mux, stream->id, FRAME_END, SLICE(""));
        stream->sent_end = true;
        close_if_done(mux, stream);
    } else if (errno != EAGAIN) {
        mux_stream_abort(mux, stream);
    }
}
