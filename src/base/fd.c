#include "base/fd.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include "base/clock.h"

void close_fd(int *fd)
{
    int saved_errno = errno;

    if (*fd >= 0)
        close(take_fd(fd));
    errno = saved_errno;
}

int take_fd(int *fd)
{
    int taken = *fd;

    *fd = -1;
    return taken;
}

int fd_wait(int fd, short events, int64_t deadline)
{
    for (;;) {
        struct pollfd entry = {.fd = fd, .events = events};
        int ready = poll(&entry, 1, deadline_poll_timeout(deadline));
        if (ready > 0)
            return entry.revents;
        if (ready == 0)
            return -ETIMEDOUT;
        if (errno != EINTR)
            return -errno;
    }
}

/* After a read or write has failed: not negative if it is worth another try. */
static int await_retry(int fd, short events, int64_t deadline)
{
    if (errno == EAGAIN)
        return fd_wait(fd, events, deadline);
    return errno == EINTR ? 0 : -errno;
}

int fd_write_all(int fd, struct slice bytes, int64_t deadline)
{
    while (bytes.len > 0) {
        struct slice written;
        ssize_t count = write(fd, bytes.ptr, bytes.len);
        if (count >= 0) {
            slice_take(&bytes, (size_t)count, &written);
            continue;
        }
        int r = await_retry(fd, POLLOUT, deadline);
        if (r < 0)
            return r;
    }
    return 0;
}

int fd_read_all(int fd, struct buffer *buffer, int64_t deadline)
{
    for (;;) {
        char chunk[16 * KIB];
        ssize_t count = read(fd, chunk, sizeof chunk);
        if (count == 0)
            return 0;
        if (count > 0 && !buffer_append(buffer, (struct slice){chunk, (size_t)count}))
            return -EFBIG;
        int r = count < 0 ? await_retry(fd, POLLIN, deadline) : 0;
        if (r < 0)
            return r;
    }
}

int fd_set_nonblocking(int fd, bool nonblocking)
{
    int flags = fcntl(fd, F_GETFL);
    if (flags < 0 || fcntl(fd, F_SETFL, nonblocking ? flags | O_NONBLOCK : flags & ~O_NONBLOCK) < 0)
        return -errno;
    return 0;
}

int fd_arrange(int *fds, int count)
{
    /* First out of the way, so that placing one cannot overwrite another. */
    for (int i = 0; i < count; i++)
        if (fds[i] >= 0 && fds[i] < count && (fds[i] = fcntl(fds[i], F_DUPFD_CLOEXEC, count)) < 0)
            return -errno;

    for (int i = 0; i < count; i++) {
        if (fds[i] < 0)
            close(i);
        else if (dup2(fds[i], i) < 0)
            return -errno;
    }
    return close_range((unsigned)count, ~0U, 0) < 0 ? -errno : 0;
}
