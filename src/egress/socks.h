/* The client's side of SOCKS5 (RFC 1928 and 1929). */
#pragma once

#include "http/stream.h"
#include "network/policy.h"

/* Turns a connection to the proxy into one to `destination`, by its name if it has one. */
int socks_tunnel(const struct socks_proxy *proxy, struct stream *stream,
                 const struct destination *destination, int64_t deadline, struct error *err);
