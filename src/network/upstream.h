/* The operator's HTTP proxy, through which egress itself goes out. */
#pragma once

#include "http/stream.h"
#include "network/policy.h"

struct upstream {
    bool is_set;
    struct destination server;
    char *authorization;  /* for Proxy-Authorization, or NULL */
    const char *bypassed; /* in the manner of NO_PROXY */
};

/* `url` is http://[USER:PASSWORD@]HOST[:PORT], or empty for none. `bypassed` is borrowed. */
int upstream_parse(const char *url, const char *bypassed, struct upstream *ret_upstream,
                   struct error *err);
void upstream_free(struct upstream *upstream);

bool upstream_serves(const struct upstream *upstream, const struct destination *destination);

/* Turns a connection to the proxy into one to `destination`. */
int upstream_tunnel(const struct upstream *upstream, struct stream *stream,
                    const struct destination *destination, int64_t deadline, struct error *err);
