#include "network/link.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/fd.h"

char *link_path(const struct instance *instance, char path[static PATH_MAX])
{
    (void)snprintf(path, PATH_MAX, "%s/egress.sock", instance->run);
    return path;
}

int link_send(int fd, const json_t *message, int64_t deadline)
{
    _auto_wipe_buffer_ struct buffer text = BUFFER(LINK_MESSAGE_MAX);

    if (!json_append(&text, message))
        return -EMSGSIZE;
    while (send(fd, text.data, text.len, MSG_DONTWAIT | MSG_NOSIGNAL) < 0) {
        int r = errno == EAGAIN ? fd_wait(fd, POLLOUT, deadline) : -errno;
        if (r < 0)
            return r;
    }
    return 0;
}

json_t *link_receive(int fd)
{
    _auto_wipe_buffer_ struct buffer text = BUFFER(LINK_MESSAGE_MAX);
    json_t *message = NULL;
    struct error err;

    ssize_t size = TEMP_FAILURE_RETRY(recv(fd, NULL, 0, MSG_PEEK | MSG_TRUNC));
    char *room = size > 0 ? buffer_reserve(&text, (size_t)size) : NULL;
    if (!room || recv(fd, room, (size_t)size, 0) != size)
        return NULL;
    buffer_commit(&text, (size_t)size);
    return json_parse_object(buffer_slice(&text), &message, &err) < 0 ? NULL : message;
}

bool link_message_is(const json_t *message, const char *type)
{
    return slice_is(json_slice(json_field(message, "type")), type);
}

char *grant_socket_path(const struct instance *instance)
{
    return xasprintf("%s/models.sock", instance->run);
}
