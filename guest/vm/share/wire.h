/* How a VM asks for the files of a host folder: one request, then one reply, on a byte stream.
 * Requests name paths, so the host keeps nothing but open files, and a VM that was restored from
 * disk carries on over a new stream. Both ends are the same build on the same architecture. */
#pragma once

#include <limits.h>
#include <stdint.h>
#include <time.h>

#include "base/slice.h"

#define SHARE_DATA_MAX (256U << 10)
#define SHARE_HANDLES_MAX 4096

enum share_operation {
    /* On `path`. The text after a colon is the request's data, and after an arrow the reply's. */
    SHARE_STAT,         /* -> struct stat */
    SHARE_STATFS,       /* -> struct statvfs */
    SHARE_LIST,         /* from `offset` -> what getdents64() gives */
    SHARE_READLINK,     /* -> the target */
    SHARE_OPEN,         /* the result is a handle */
    SHARE_MAKE,         /* a file, folder, FIFO, socket or link, by `mode`: a link's target */
    SHARE_LINK,         /* : the new path */
    SHARE_RENAME,       /* : the new path */
    SHARE_REMOVE,       /* with the flags of unlinkat() */
    SHARE_CHMOD,        /**/
    SHARE_CHOWN,        /**/
    SHARE_TOUCH,        /* : two of struct timespec */
    SHARE_GET_XATTR,    /* : the name -> the value */
    SHARE_SET_XATTR,    /* : the name, NUL, the value */
    SHARE_LIST_XATTRS,  /* -> what listxattr() gives */
    SHARE_REMOVE_XATTR, /* : the name */
    /* On `handle`. */
    SHARE_READ,     /* `size` bytes from `offset` -> the bytes */
    SHARE_WRITE,    /* : the bytes */
    SHARE_TRUNCATE, /* to `size` */
    SHARE_ALLOCATE, /* with the flags of fallocate() */
    SHARE_SYNC,
    SHARE_CLOSE,
    SHARE_OPERATION_COUNT,
};

/* Followed by the path, which starts with "/", and the data. */
struct share_request {
    uint32_t operation;
    uint32_t handle;
    uint32_t flags, mode;
    uint32_t uid, gid;
    uint32_t path_length, data_length;
    int64_t offset, size;
};

/* Followed by the data. */
struct share_reply {
    int32_t result; /* or a negative errno */
    uint32_t data_length;
};

/* Both block, and give -EPIPE when the stream has ended. */
int share_send(int stream, const struct slice *parts, size_t count);
int share_receive(int stream, void *bytes, size_t size);
