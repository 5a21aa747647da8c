/* One HTTP GET under a pull's rules, with its redirects. */
#pragma once

#include <curl/curl.h>

#include "image/rules.h"

#define FETCH_COMPLAINT_SIZE 2048

/* Keeps connections open from one GET to the next, for one thread. It starts with only `rules`. */
struct fetcher {
    const struct rules *rules;
    CURL *easy;
};

void fetcher_close(struct fetcher *fetcher);

struct fetch {
    const char *url;
    const char *accept;        /* or NULL */
    const char *authorization; /* or NULL; it goes to the origin of `url` alone */
    bool may_be_plain;         /* whether any host may be spoken to without TLS */
    bool is_large;             /* then only silence is a reason to give up */

    /* Gets the body of a success from byte `received` on, whether or not the server heeds ranges.
     * A negative errno ends the fetch, with the message that it left. */
    int (*take)(void *context, struct slice bytes, struct error *err);
    void *context;
    uint64_t received;

    long status;
    int64_t retry_after_ms;
    char challenge[4096];                 /* of a 401 from the origin of `url` */
    char complaint[FETCH_COMPLAINT_SIZE]; /* the start of any other body */
};

/* Any status is a success. -EAGAIN: the network failed, and another try may go on from there. */
int fetch_run(struct fetcher *fetcher, struct fetch *fetch, struct error *err);
