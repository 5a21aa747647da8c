/* The Connect protocol with the JSON codec, as E2B's clients speak it. */
#pragma once

#include <pthread.h>

#include "base/json.h"
#include "daemon/account.h"
#include "daemon/frame.h"
#include "http/exchange.h"

struct call {
    struct http_exchange *exchange;
    json_t *request;     /* the latest message from the client */
    struct buffer reply; /* of a unary call; left empty, it is {} */
    int64_t deadline;    /* from Connect-Timeout-Ms */

    bool is_stream;
    int64_t keepalive_ms, last_sent;
    struct frame_decoder decoder;
    struct slice unread; /* of the request's body */
    bool holds_large_message;
};

/* `run` finds the first message in `request`. Its errno chooses the error's code: see rpc.c.
 * A table of these ends with an entry of zeroes. */
struct rpc {
    const char *path;
    int (*run)(struct call *call, struct error *err);
    bool is_stream; /* in either direction */
};

/* Returns false, having done nothing, if the request's path is not in the table. */
bool rpc_serve(const struct rpc *table, struct http_exchange *exchange);

/* The user that the client named, or the default one. */
int call_account(const struct call *call, struct account *ret_account, struct error *err);

/* Puts the next message of a client's stream in `request`. Returns 1, or 0 at the end. */
int call_receive(struct call *call, struct error *err);

/* Frees `request`. Do so before a long wait: other large messages queue behind a large one. */
void call_drop_request(struct call *call);

/* Sends one message of a stream. This and the next two give -ECONNRESET if the client has left. */
int call_send(struct call *call, struct slice message, struct error *err);
/* Returns 1 when `fd` is ready or 0 when a keepalive is due; -ETIMEDOUT at the deadline. */
int call_wait(struct call *call, int fd, short events, struct error *err);
/* Sends a long unary reply as far as it goes, to bound its memory. A failure of the call after
 * that can only drop the connection. */
int call_flush(struct call *call, struct error *err);

/* Takes `mutex`, or fails at the call's deadline, or after a minute. */
int call_lock(const struct call *call, pthread_mutex_t *mutex, struct error *err);
