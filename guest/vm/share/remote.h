/* Requests to the host, across reconnections. For one thread. */
#pragma once

#include <sys/queue.h>

#include "vm/share/mount.h"
#include "vm/share/wire.h"

struct share_remote {
    struct share_dialer dialer;
    int stream;
    uint64_t connection; /* counts them */
    struct slice reply;  /* of the last call */
    /* The kernel releases a file some time after its close, and never if an unmount comes first. */
    LIST_HEAD(, share_file) open_files;
    _Alignas(int64_t) char reply_bytes[SHARE_DATA_MAX];
};

/* A handle is good on the connection that gave it. On a later one the file is opened again. */
struct share_file {
    uint64_t connection;
    uint32_t handle;
    uint32_t flags;
    LIST_ENTRY(share_file) link;
};

/* `file` is for SHARE_OPEN and the operations on a handle. Returns the reply's result. */
int share_call(struct share_remote *remote, const char *path, struct share_file *file,
               struct share_request request, struct slice data);
