/* The response to /execute: a JSON object per line. Everything is held back for a moment, so that
 * small writes are joined and a quick cell is answered in a single write. */
#pragma once

#include "daemon/interpreter/kernel.h"
#include "http/exchange.h"

struct reply {
    struct http_exchange *exchange;
    bool lost;                              /* the client is gone, so nothing more is sent */
    int64_t due;                            /* when reply_tick() has something to send */
    struct buffer lines;                    /* not yet sent */
    struct buffer text[CHANNEL_STDERR + 1]; /* not yet made into lines */
    int64_t line_due[CHANNEL_STDERR + 1];   /* until when an unfinished line waits for its end */
};

struct reply reply_open(struct http_exchange *exchange);
/* Completes the response and frees the rest. */
void reply_close(struct reply *reply);

void reply_count(struct reply *reply, int execution_count);
/* At most KERNEL_READ_SIZE bytes of a pipe's output, cut anywhere. */
void reply_text(struct reply *reply, enum channel channel, struct slice bytes);
/* A JSON object without line feeds. */
void reply_event(struct reply *reply, struct slice object);
void reply_error(struct reply *reply, const char *name, const char *value);

/* Sends what is due: held output, or else a keepalive. */
void reply_tick(struct reply *reply);
