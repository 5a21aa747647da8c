/* Descriptors: ownership, waiting, and whole reads and writes. */
#pragma once

#include "base/buffer.h"

#define _auto_close_ _cleanup_(close_fd)

/* Closes *fd unless it is negative, leaves -1 there, and keeps errno. */
void close_fd(int *fd);
/* Moves a descriptor out of a variable and leaves -1 there. */
int take_fd(int *fd);

/* These return a negative errno and no message: only the caller knows what the descriptor is. */

/* Returns the events that occurred, or -ETIMEDOUT. */
int fd_wait(int fd, short events, int64_t deadline);
/* The deadline holds if the descriptor does not block. */
int fd_write_all(int fd, struct slice bytes, int64_t deadline);
/* Appends until end of file. -EFBIG if the buffer's ceiling comes first. */
int fd_read_all(int fd, struct buffer *buffer, int64_t deadline);
int fd_set_nonblocking(int fd, bool nonblocking);

/* For a child before exec: makes fds[i] descriptor i, inheritable, and closes all others.
 * A negative entry stays closed. */
int fd_arrange(int *fds, int count);
