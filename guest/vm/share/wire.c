#include "vm/share/wire.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/fd.h"

#define PARTS_MAX 3

static bool can_retry(int stream, short events)
{
    return errno == EINTR || (errno == EAGAIN && fd_wait(stream, events, NO_DEADLINE) > 0);
}

int share_send(int stream, const struct slice *parts, size_t count)
{
    struct iovec vectors[PARTS_MAX];
    struct msghdr message = {.msg_iov = vectors};

    for (size_t i = 0; i < count && i < PARTS_MAX; i++)
        if (parts[i].len > 0)
            vectors[message.msg_iovlen++] = (struct iovec){(char *)parts[i].ptr, parts[i].len};

    while (message.msg_iovlen > 0) {
        ssize_t sent = sendmsg(stream, &message, MSG_NOSIGNAL);
        if (sent < 0 && !can_retry(stream, POLLOUT))
            return -EPIPE;

        for (size_t left = sent < 0 ? 0 : (size_t)sent; left > 0 && message.msg_iovlen > 0;) {
            struct iovec *first = message.msg_iov;
            size_t taken = left < first->iov_len ? left : first->iov_len;

            *first = (struct iovec){(char *)first->iov_base + taken, first->iov_len - taken};
            left -= taken;
            if (first->iov_len == 0) {
                message.msg_iov++;
                message.msg_iovlen--;
            }
        }
    }
    return 0;
}

int share_receive(int stream, void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t got = recv(stream, (char *)bytes + done, size - done, MSG_WAITALL);
        if (got == 0 || (got < 0 && !can_retry(stream, POLLIN)))
            return -EPIPE;
        done += got < 0 ? 0 : (size_t)got;
    }
    return 0;
}
