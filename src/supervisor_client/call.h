/* One request to the supervisor, for the functions of client.h and its like. */
#pragma once

#include "contract/instance.h"
#include "contract/protocol.h"

#define COPY_TIMEOUT_MS 3600000

struct call {
    enum request_kind kind;
    const char *id;
    struct supervisor_request request;
    const char *path, *workspace, *target;
    const uint8_t *key;
    const int *input;    /* a descriptor to send along */
    int64_t patience_ms; /* 0 for the default */
    struct sandbox_status *ret_status;
    struct supervisor_reply *ret_reply;
    int *ret_fds;
    size_t fd_count;
};

int supervisor_call(const struct instance *instance, struct call call, struct error *err);
