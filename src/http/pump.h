/* Moves one body from a stream to another without ever blocking, so that one thread can run
 * both directions. It reads only when all that it read before has been written. */
#pragma once

#include <poll.h>

#include "http/body.h"
#include "http/stream.h"

enum pump_state {
    PUMP_RUNNING,
    PUMP_DONE,
    PUMP_READ_FAILED,
    PUMP_WRITE_FAILED,
};

struct pump {
    struct stream *from, *to;
    struct http_body *body;
    bool chunks; /* the output is chunked */
    void (*filter)(struct slice piece, struct buffer *out, void *context);
    bool (*closed_in_order)(void *context);
    void *context;

    enum pump_state state;
    bool blocked;         /* `to` has no room */
    bool flushing;        /* it had none, and the output is not all written yet */
    bool sealed;          /* the end of the body is queued */
    int pipe[2];          /* bulk goes through this, and never enters our memory */
    size_t piped;         /* what the pipe holds, which goes out first */
    struct buffer queued; /* goes out next; the owner may put a head here */
    size_t sent;          /* of `queued` */
    uint64_t owed;        /* what the open chunk of the output still lacks */
    uint64_t last_run;    /* the length of the newest chunk of the input */
    uint64_t burst;       /* bytes since the pump last rested */
};

struct pump pump_between(struct stream *from, struct stream *to, struct http_body *body);
void pump_free(struct pump *pump);

/* Does one round of work. Returns 1 if anything moved, 0 if not, or a failure that is final. */
int pump_step(struct pump *pump, struct error *err);
/* What the pump waits for; the descriptor is -1 if it has stopped. */
struct pollfd pump_awaited(const struct pump *pump);
/* What it waited for has happened. */
void pump_wake(struct pump *pump);
/* Gives back the memory and the pipe, unless they hold something. */
void pump_rest(struct pump *pump);
