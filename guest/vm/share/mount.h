/* The VM's end of wire.h, as a FUSE file system. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

/* Gives a socket whose other end share_serve() answers, or a negative errno. It is called again
 * whenever that socket has ended, as it has after a restore, and may block. */
struct share_dialer {
    int (*dial)(void *context);
    void *context;
};

/* Gives a detached mount, for move_mount(). A thread serves it until it is unmounted. */
int share_mount(struct share_dialer dialer, bool read_only, int *ret_mount_fd, struct error *err);
