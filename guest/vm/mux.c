#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/fd.h"
#include "vm/mux_private.h"

#define LINK_ID 0
#define READ_SIZE (64 * KIB)
#define READS_PER_STEP 16
/* Sockets are read only while the link's backlog is short. Only a peer that provokes frames and
 * reads none can make it long. */
#define BACKLOG_SHORT (64 * KIB)
#define BACKLOG_MAX (8 * MIB)

struct mux *mux_new(int link_fd, enum mux_side side, const struct mux_handlers *handlers)
{
    _auto_close_ int epoll = epoll_create1(EPOLL_CLOEXEC);
    if (epoll < 0 || epoll_ctl(epoll, EPOLL_CTL_ADD, link_fd,
                               &(struct epoll_event){EPOLLIN, {.u32 = LINK_ID}}) < 0)
        return NULL;

    struct mux *mux = xcalloc(1, sizeof *mux);
    *mux = (struct mux){
        .lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP,
        .handlers = *handlers,
        .link = link_fd,
        .epoll = take_fd(&epoll),
        .next_id = side,
        .in = BUFFER(READ_SIZE + sizeof(struct frame) + MUX_PAYLOAD_MAX),
        .out = BUFFER(BACKLOG_MAX),
        .allowance = SIZE_MAX,
    };
    TAILQ_INIT(&mux->line);
    return mux;
}

static void abort_streams(struct mux *mux)
{
    mux->hushed = true;
    for (size_t i = 0; i < MUX_BUCKETS; i++)
        while (!LIST_EMPTY(&mux->buckets[i]))
            mux_stream_abort(mux, LIST_FIRST(&mux->buckets[i]));
}

void mux_free(struct mux **mux)
{
    struct mux *dying = take_ptr(mux);

    if (!dying)
        return;
    abort_streams(dying);
    close_fd(&dying->epoll);
    buffer_free(&dying->in);
    buffer_free(&dying->out);
    free(dying);
}

int mux_descriptor(const struct mux *mux)
{
    return mux->epoll;
}

void mux_send(struct mux *mux, uint32_t id, enum frame_kind kind, struct slice payload)
{
    const struct frame frame = {id, (uint16_t)kind, (uint16_t)payload.len};

    if (mux->hushed)
        return;
    buffer_append(&mux->out, (struct slice){(const char *)&frame, sizeof frame});
    buffer_append(&mux->out, payload);
}

static size_t sendable(const struct mux *mux)
{
    return MIN(mux->out.len, mux->allowance);
}

/* A link that has failed shows as such when it is read. */
static void flush(struct mux *mux)
{
    for (ssize_t count = 1; count > 0;) {
        while (!TAILQ_EMPTY(&mux->line) && mux->out.len < BACKLOG_SHORT)
            mux_stream_take_turn(mux);
        count = sendable(mux) > 0 ? write(mux->link, mux->out.data, sendable(mux)) : 0;
        if (count > 0)
            buffer_consume(&mux->out, (size_t)count);
        if (count > 0 && mux->allowance != SIZE_MAX)
            mux->allowance -= (size_t)count;
    }

    if (mux->awaits_room != (sendable(mux) > 0)) {
        mux->awaits_room = !mux->awaits_room;
        struct epoll_event event = {EPOLLIN | (mux->awaits_room ? EPOLLOUT : 0), {.u32 = LINK_ID}};
        epoll_ctl(mux->epoll, EPOLL_CTL_MOD, mux->link, &event);
    }
}

static void accept_stream(struct mux *mux, uint32_t id, struct slice request)
{
    _auto_buffer_ struct buffer greeting = BUFFER(MUX_PAYLOAD_MAX);

    int fd = mux->stream_count < MUX_STREAMS_MAX
                 ? mux->handlers.open(mux->handlers.context, request, &greeting)
                 : -EMFILE;
    struct mux_stream *stream = fd < 0 ? NULL : mux_stream_add(mux, id, fd);
    if (greeting.len > 0)
        mux_send(mux, id, FRAME_DATA, buffer_slice(&greeting));
    if (stream)
        stream->credit -= greeting.len;
    else
        mux_send(mux, id, FRAME_RESET, SLICE(""));
}

static bool handle_frame(struct mux *mux, const struct frame *frame, struct slice payload)
{
    if (frame->kind == FRAME_NOTE)
        return frame->stream == LINK_ID && mux->handlers.note(mux->handlers.context, payload);

    /* Frames may cross with the one that closed their stream. */
    struct mux_stream *stream = mux_stream_find(mux, frame->stream);
    if (frame->kind != FRAME_OPEN)
        return !stream || mux_stream_on_frame(mux, stream, frame->kind, payload);

    if (stream || frame->stream == LINK_ID || frame->stream % 2 == mux->next_id % 2)
        return false;
    if (!mux->hushed)
        accept_stream(mux, frame->stream, payload);
    return true;
}

static bool handle_frames(struct mux *mux)
{
    struct slice rest = buffer_slice(&mux->in), cursor = rest, header, payload;
    struct frame frame;

    for (; slice_take(&cursor, sizeof frame, &header); rest = cursor) {
        memcpy(&frame, header.ptr, sizeof frame);
        if (frame.kind >= FRAME_KIND_COUNT ||
            frame.length > (frame.kind <= FRAME_DATA ? MUX_PAYLOAD_MAX : 0))
            return false;
        if (!slice_take(&cursor, frame.length, &payload))
            break;
        if (!handle_frame(mux, &frame, payload))
            return false;
    }
    buffer_consume(&mux->in, mux->in.len - rest.len);
    return true;
}

static int read_link(struct mux *mux, struct error *err)
{
    for (int reads = 0; reads < READS_PER_STEP; reads++) {
        ssize_t count = read(mux->link, buffer_reserve(&mux->in, READ_SIZE), READ_SIZE);
        if (count < 0 && errno == EAGAIN)
            break;
        if (count <= 0)
            return fail(err, -EPIPE, "the link has ended");
        buffer_commit(&mux->in, (size_t)count);
        if (!handle_frames(mux))
            return fail(err, -EPROTO, "it sent a frame that makes no sense");
    }
    return 0;
}

int mux_step(struct mux *mux, int timeout_ms, struct error *err)
{
    struct epoll_event events[64];
    int count = epoll_wait(mux->epoll, events, ARRAY_SIZE(events), timeout_ms);

    WITH_LOCK(&mux->lock);
    for (int i = 0; i < count; i++) {
        struct mux_stream *stream = mux_stream_find(mux, events[i].data.u32);

        if (stream)
            mux_stream_on_event(mux, stream, events[i].events);
        else if (events[i].data.u32 == LINK_ID && read_link(mux, err) < 0)
            return err->code;
    }
    if (mux->out.overflowed)
        return fail(err, -EPROTO, "it does not read what it asks for");
    flush(mux);
    return 0;
}

void mux_open(struct mux *mux, int fd, struct slice request)
{
    WITH_LOCK(&mux->lock);
    do
        mux->next_id += 2;
    while (mux->next_id == LINK_ID || mux_stream_find(mux, mux->next_id));

    /* Adding the socket wakes mux_step(), which sends this together with the first data. */
    if (mux->hushed)
        close_fd(&fd);
    else if (mux_stream_add(mux, mux->next_id, fd))
        mux_send(mux, mux->next_id, FRAME_OPEN, request);
}

int mux_connect(struct mux *mux, struct slice request)
{
    int pair[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return -errno;
    fd_set_nonblocking(pair[0], true);
    mux_open(mux, pair[0], request);
    return pair[1];
}

void mux_note(struct mux *mux, struct slice note)
{
    WITH_LOCK(&mux->lock);
    mux_send(mux, LINK_ID, FRAME_NOTE, note);
    flush(mux);
}

void mux_hush(struct mux *mux, struct slice last_note)
{
    WITH_LOCK(&mux->lock);
    mux_send(mux, LINK_ID, FRAME_NOTE, last_note);
    abort_streams(mux);
    flush(mux);
}

void mux_hold(struct mux *mux, struct slice note)
{
    WITH_LOCK(&mux->lock);
    mux_send(mux, LINK_ID, FRAME_NOTE, note);
    mux->allowance = mux->out.len;
    flush(mux);
}

void mux_release(struct mux *mux, bool start_over)
{
    WITH_LOCK(&mux->lock);
    if (start_over) {
        abort_streams(mux);
        buffer_clear(&mux->out);
        mux->hushed = false;
    }
    mux->allowance = SIZE_MAX;
    flush(mux);
}
