/* Many byte streams, and short notes, over the one link between a VM and its monitor. Each stream
 * joins a socket on one side to a socket on the other, with a window of its own so that a stalled
 * one holds up no other. The peer may be hostile. All calls are safe from any thread. */
#pragma once

#include "base/buffer.h"

#define MUX_STREAMS_MAX 4096
#define MUX_PAYLOAD_MAX (32 * KIB)
#define MUX_WINDOW (256 * KIB)

enum mux_side {
    MUX_HOST,
    MUX_VM,
};

struct mux;

/* They are called from mux_step(), and may call the functions below. */
struct mux_handlers {
    /* Returns a non-blocking socket for the peer's new stream, or a negative number to refuse it.
     * Either way, the peer first receives what was put in `greeting`. */
    int (*open)(void *context, struct slice request, struct buffer *greeting);
    /* False if the note makes no sense. */
    bool (*note)(void *context, struct slice note);
    void *context;
};

/* `link_fd` does not block, and stays the caller's. NULL if descriptors have run out. */
struct mux *mux_new(int link_fd, enum mux_side side, const struct mux_handlers *handlers);
void mux_free(struct mux **mux);

/* Readable when mux_step() has work. */
int mux_descriptor(const struct mux *mux);
/* Waits as poll() would. -EPROTO if the peer broke the rules, -EPIPE if the link has ended. */
int mux_step(struct mux *mux, int timeout_ms, struct error *err);

/* Takes the non-blocking socket. A stream that cannot be opened is closed. */
void mux_open(struct mux *mux, int fd, struct slice request);
/* Opens a stream and returns a blocking socket to it, or a negative errno. */
int mux_connect(struct mux *mux, struct slice request);
void mux_note(struct mux *mux, struct slice note);

/* Sends a last note, resets every stream, and sends nothing ever again. */
void mux_hush(struct mux *mux, struct slice last_note);

/* Sends a note, and keeps back what follows. Once each side has the other's, the link is empty, and
 * one side can be saved. A copy of it that meets a new peer releases with `start_over`. */
void mux_hold(struct mux *mux, struct slice note);
void mux_release(struct mux *mux, bool start_over);
