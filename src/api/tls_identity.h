/* The operator's certificate and key, which can be replaced while connections use them. */
#pragma once

#include <pthread.h>

#include "contract/instance.h"
#include "http/tls.h"

struct tls_identity {
    pthread_mutex_t lock;
    SSL_CTX *context;
};

#define TLS_IDENTITY_NONE {.lock = PTHREAD_MUTEX_INITIALIZER}

/* Reads the files afresh. After a failure the identity is as it was. */
int tls_identity_load(struct tls_identity *identity, const struct instance *instance,
                      struct error *err);

/* The server's side of a handshake. A client that speaks plain HTTP is told so. */
int tls_identity_accept(struct tls_identity *identity, struct stream *stream, int64_t deadline,
                        struct error *err);
