/* The gateway's end of the link to egress. A thread keeps it connected. */
#pragma once

#include <pthread.h>

#include "network/link.h"

struct channel_call;

struct channel {
    const struct instance *instance;
    /* Tells a new connection everything. Called with `lock` held. */
    int (*synchronize)(void *context, struct error *err);
    /* A message that is not a reply. Called without it. */
    void (*receive)(void *context, const json_t *message);
    void *context;

    /* Held from a change in the store until its message is sent, so that both keep one order. */
    pthread_mutex_t lock;
    pthread_cond_t changed;
    int fd;          /* -1 while there is no connection */
    char *authority; /* from the last greeting */
    int64_t last_serial;
    struct channel_call *calls;
};

/* Fill in the first four fields. */
int channel_start(struct channel *channel, struct error *err);

/* The rest need `lock`, and take over `message`. */

/* A message that cannot be sent ends the connection, and the next one makes up for it. */
void channel_send(struct channel *channel, json_t *message);
/* Lets go of `lock` while it waits. -ENOTCONN if egress is away or goes away meanwhile. */
int channel_call(struct channel *channel, json_t *message, json_t **ret_reply, struct error *err);
/* Waits a moment for an egress that is starting; -EBUSY after that. */
int channel_await(struct channel *channel, struct error *err);
