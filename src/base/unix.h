/* Unix sockets, and messages that carry descriptors. Failures are a negative errno. */
#pragma once

#include <sys/types.h>

#define UNIX_FDS_MAX 8

/* Replaces whatever is at `path`. Only `owner` and root may connect. Returns the socket. */
int unix_listen(const char *path, int type, uid_t owner);
/* With SOCK_NONBLOCK in `type`, a full backlog is -EAGAIN. Returns the socket. */
int unix_connect(const char *path, int type);

int unix_send(int socket_fd, const void *message, size_t size, const int *fds, size_t fd_count);
/* Returns the size of the message, or 0 at end of file. All `fd_count` entries are set, to -1
 * where no descriptor came. A message that is too long is -EMSGSIZE. */
ssize_t unix_receive(int socket_fd, void *message, size_t size, int *fds, size_t fd_count);
