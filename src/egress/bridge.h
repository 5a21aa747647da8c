/* Puts a plain socket in front of a TLS stream, so that another handshake can run inside it. */
#pragma once

#include "base/error.h"
#include "http/stream.h"

struct bridge;

/* Takes over `stream`, and leaves the plain socket in its place. */
int bridge_start(struct stream *stream, int64_t idle_ms, struct bridge **ret_bridge,
                 struct error *err);
/* Drops the connection at once: a peer that never closes must not keep a thread. */
void bridge_stop(struct bridge **bridge);
