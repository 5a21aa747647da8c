/* What the two halves of the multiplexer share: mux.c has the link, mux_stream.c the sockets. */
#pragma once

#include <sys/queue.h>

#include "base/thread.h"
#include "vm/mux.h"

#define MUX_BUCKETS 256

enum frame_kind {
    FRAME_NOTE,
    FRAME_OPEN,
    FRAME_DATA,
    FRAME_CREDIT, /* CREDIT_STEP more bytes may be sent */
    FRAME_END,    /* no more data in this direction */
    FRAME_CLOSE,
    FRAME_RESET,
    FRAME_KIND_COUNT,
};

/* Both sides run on one machine, so the byte order is native. */
struct frame {
    uint32_t stream; /* odd if the VM opened it */
    uint16_t kind;
    uint16_t length;
};

struct mux_stream {
    uint32_t id;
    int fd;
    size_t credit;         /* what we may still send */
    size_t delivered;      /* what the peer has not had credit for yet */
    struct buffer pending; /* for the socket */
    bool in_line;          /* the socket may have something to read */
    bool hung_up, deaf;    /* the socket takes no more */
    bool sent_end, got_end;
    bool closing; /* the peer has forgotten it */
    LIST_ENTRY(mux_stream) in_bucket;
    TAILQ_ENTRY(mux_stream) line;
};

struct mux {
    pthread_mutex_t lock;
    struct mux_handlers handlers;
    int link, epoll;
    uint32_t next_id;
    bool hushed, awaits_room;
    struct buffer in, out;
    size_t allowance; /* how much of `out` may go; SIZE_MAX unless it is held */
    size_t stream_count;
    LIST_HEAD(, mux_stream) buckets[MUX_BUCKETS];
    TAILQ_HEAD(, mux_stream) line;
};

void mux_send(struct mux *mux, uint32_t id, enum frame_kind kind, struct slice payload);

struct mux_stream *mux_stream_find(const struct mux *mux, uint32_t id);
/* Takes `fd`. NULL if there are too many. */
struct mux_stream *mux_stream_add(struct mux *mux, uint32_t id, int fd);
/* Each of these may free the stream. */
void mux_stream_abort(struct mux *mux, struct mux_stream *stream);
void mux_stream_on_event(struct mux *mux, struct mux_stream *stream, uint32_t events);
bool mux_stream_on_frame(struct mux *mux, struct mux_stream *stream, enum frame_kind kind,
                         struct slice payload);
/* Sends one frame for the stream at the head of the line. */
void mux_stream_take_turn(struct mux *mux);
