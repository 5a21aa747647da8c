#include "base/unix.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/fd.h"

union rights {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(UNIX_FDS_MAX * sizeof(int))];
};

static int open_socket(const char *path, int type, struct sockaddr_un *ret_address)
{
    *ret_address = (struct sockaddr_un){.sun_family = AF_UNIX};
    if (!slice_copy(slice_of(path), ret_address->sun_path, sizeof ret_address->sun_path))
        return -ENAMETOOLONG;

    int fd = socket(AF_UNIX, type | SOCK_CLOEXEC, 0);
    return fd < 0 ? -errno : fd;
}

int unix_listen(const char *path, int type, uid_t owner)
{
    struct sockaddr_un address;
    _auto_close_ int fd = open_socket(path, type, &address);
    if (fd < 0)
        return fd;

    unlink(path);
    if (bind(fd, (struct sockaddr *)&address, sizeof address) < 0 || chmod(path, 0600) < 0 ||
        chown(path, owner, (gid_t)-1) < 0 || listen(fd, SOMAXCONN) < 0)
        return -errno;
    return take_fd(&fd);
}

int unix_connect(const char *path, int type)
{
    struct sockaddr_un address;
    _auto_close_ int fd = open_socket(path, type, &address);
    if (fd < 0)
        return fd;

    if (TEMP_FAILURE_RETRY(connect(fd, (struct sockaddr *)&address, sizeof address)) < 0)
        return -errno;
    return take_fd(&fd);
}

int unix_send(int socket_fd, const void *message, size_t size, const int *fds, size_t fd_count)
{
    struct iovec data = {(void *)message, size};
    struct msghdr envelope = {.msg_iov = &data, .msg_iovlen = 1};
    union rights rights = {.bytes = {0}};

    if (fd_count > UNIX_FDS_MAX)
        return -EINVAL;
    if (fd_count > 0) {
        envelope.msg_control = &rights;
        envelope.msg_controllen = CMSG_SPACE(fd_count * sizeof(int));
        rights.header.cmsg_len = CMSG_LEN(fd_count * sizeof(int));
        rights.header.cmsg_level = SOL_SOCKET;
        rights.header.cmsg_type = SCM_RIGHTS;
        memcpy(rights.bytes + CMSG_LEN(0), fds, fd_count * sizeof(int));
    }
    return TEMP_FAILURE_RETRY(sendmsg(socket_fd, &envelope, MSG_NOSIGNAL)) < 0 ? -errno : 0;
}

ssize_t unix_receive(int socket_fd, void *message, size_t size, int *fds, size_t fd_count)
{
    struct iovec data = {message, size};
    union rights rights;
    /* No room for more than was asked for: the kernel closes the rest. */
    struct msghdr envelope = {
        .msg_iov = &data,
        .msg_iovlen = 1,
        .msg_control = &rights,
        .msg_controllen = CMSG_LEN(fd_count * sizeof(int)),
    };

    if (fd_count > UNIX_FDS_MAX)
        return -EINVAL;
    for (size_t i = 0; i < fd_count; i++)
        fds[i] = -1;

    ssize_t received = TEMP_FAILURE_RETRY(recvmsg(socket_fd, &envelope, MSG_CMSG_CLOEXEC));
    if (received < 0)
        return -errno;

    const struct cmsghdr *header = CMSG_FIRSTHDR(&envelope);
    if (fd_count > 0 && header && header->cmsg_level == SOL_SOCKET &&
        header->cmsg_type == SCM_RIGHTS)
        memcpy(fds, rights.bytes + CMSG_LEN(0), header->cmsg_len - CMSG_LEN(0));

    if (envelope.msg_flags & MSG_TRUNC) {
        for (size_t i = 0; i < fd_count; i++)
            close_fd(&fds[i]);
        return -EMSGSIZE;
    }
    return received;
}
