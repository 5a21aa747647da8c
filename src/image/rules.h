/* Where a pull may connect, and by which way. */
#pragma once

#include "image/image.h"
#include "network/upstream.h"

struct rules {
    const struct image_job *job;
    struct ranges allowed;
    struct upstream upstream;
};

#define _auto_rules_ _cleanup_(rules_close)

/* `rules` starts zeroed. */
int rules_open(const struct image_job *job, struct rules *rules, struct error *err);
void rules_close(struct rules *rules);

/* The URL of the next mirror of `registry` (with NULL, of any) from *position on; or NULL. */
const char *rules_next_mirror(const struct rules *rules, const char *registry, size_t *position);
bool rules_is_insecure(const struct rules *rules, const char *registry);

/* The server that a URL names, with its port. */
struct origin {
    struct destination server;
    bool uses_tls;
};

bool origin_parse(const char *url, struct origin *ret_origin);
bool origin_equal(const struct origin *a, const struct origin *b);
/* Whether it is a mirror or an insecure registry. Those may have any address. */
bool rules_is_named(const struct rules *rules, const struct origin *origin);

/* NULL if `address` may be connected to, or else why not. */
const char *rules_refusal(const struct rules *rules, struct address address);
/* A proxy picks among a name's addresses by itself, so behind one they must all pass. */
const char *rules_refusal_by_proxy(const struct rules *rules, const struct destination *server);
