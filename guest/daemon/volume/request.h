/* What a request to a volume names, and the description of a file that most replies hold. */
#pragma once

#include "base/json.h"
#include "daemon/account.h"
#include "http/exchange.h"

#define VOLUME_DEPTH_MAX 256
#define UNSET (-1)

struct volume_request {
    struct http_exchange *exchange;
    int proc_fds; /* /proc/self/fd, from before the root changed */
    char path[PATH_MAX];
    int64_t uid, gid, mode, depth, force; /* each may be UNSET */
    bool defers_sync; /* the client will ask for one when it has written everything */
};

int volume_read_query(struct volume_request *request, struct error *err);
/* Takes `uid`, `gid` and `mode` from an object. */
int volume_read_ownership(const json_t *object, struct volume_request *request, struct error *err);
/* Who gets what the request creates. */
struct account volume_owner(const struct volume_request *request);

int volume_describe(const char *path, json_t **ret_entry, struct error *err);
/* Responds with the description of the request's path. */
int volume_respond(const struct volume_request *request, int status, struct error *err);

/* Returns once every change so far is on the host's disk. */
int volume_sync(struct error *err);
