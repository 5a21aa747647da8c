/* HTTP calls to providers, over connections that are kept for the next call. */
#pragma once

#include <pthread.h>

#include "model/provider.h"

#define CONNECTIONS_IDLE_MAX 128

struct connection;

/* Safe from any thread. */
struct connection_pool {
    pthread_mutex_t lock;
    struct connection *idle[CONNECTIONS_IDLE_MAX]; /* the newest last */
    size_t count;
};

/* Call it before any thread exists. */
void connection_pool_init(struct connection_pool *pool);
void connection_pool_free(struct connection_pool *pool);

struct provider_call {
    const struct provider *provider;
    const char *path;
    struct slice body; /* empty for a GET */

    /* Takes the body of a successful reply, piece by piece. */
    int (*receive)(struct provider_call *call, struct slice piece, struct error *err);
    /* Optional: called at least five times a second. A failure of either ends the call. */
    int (*tick)(struct provider_call *call, struct error *err);
    void *context;

    /* The outcome. */
    bool was_sent, is_event_stream;
    bool is_transient; /* the same call may succeed later */
    bool is_personal;  /* the refusal may be of this request alone, as by a content filter */
    int64_t retry_after_ms;
};

/* Fails as model_call() does, or as a callback did. */
int provider_perform(struct connection_pool *pool, struct provider_call *call, struct error *err);
