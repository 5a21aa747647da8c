#include "vm/share/remote.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>

#include "base/fd.h"

#define ATTEMPTS 3

static int connect_if_needed(struct share_remote *remote)
{
    /* The host never speaks first, so anything to read is the end. */
    if (remote->stream >= 0 && poll(&(struct pollfd){remote->stream, POLLIN, 0}, 1, 0) == 0)
        return 0;

    close_fd(&remote->stream);
    remote->stream = remote->dialer.dial(remote->dialer.context);
    remote->connection++;
    return remote->stream < 0 ? -ENOTCONN : 0;
}

static int exchange(struct share_remote *remote, struct share_request request, struct slice path,
                    struct slice data)
{
    struct share_reply reply;

    request.path_length = (uint32_t)path.len;
    request.data_length = (uint32_t)data.len;
    const struct slice parts[] = {{(char *)&request, sizeof request}, path, data};

    if (share_send(remote->stream, parts, ARRAY_SIZE(parts)) < 0 ||
        share_receive(remote->stream, &reply, sizeof reply) < 0 ||
        reply.data_length > SHARE_DATA_MAX ||
        share_receive(remote->stream, remote->reply_bytes, reply.data_length) < 0) {
        close_fd(&remote->stream);
        return -ENOTCONN;
    }
    remote->reply = (struct slice){remote->reply_bytes, reply.data_length};
    return reply.result;
}

static int open_file(struct share_remote *remote, struct slice path, struct share_file *file)
{
    int r =
        exchange(remote, (struct share_request){SHARE_OPEN, .flags = file->flags}, path, SLICE(""));
    if (r < 0)
        return r;

    file->connection = remote->connection;
    file->handle = (uint32_t)r;
    file->flags &= ~(uint32_t)O_TRUNC;
    return 0;
}

/* The host may have acted on a request whose reply was lost. */
static bool can_repeat(const struct share_request *request, const struct share_file *file)
{
    if (request->operation == SHARE_WRITE)
        return file && !(file->flags & O_APPEND);
    return request->operation < SHARE_MAKE || request->operation > SHARE_REMOVE;
}

int share_call(struct share_remote *remote, const char *path, struct share_file *file,
               struct share_request request, struct slice data)
{
    struct slice name = slice_of(path ? path : "");
    int r = -ENOTCONN;

    if (name.len >= PATH_MAX || data.len > SHARE_DATA_MAX)
        return -ENAMETOOLONG;

    for (int attempt = 0; r == -ENOTCONN && attempt < ATTEMPTS; attempt++) {
        r = connect_if_needed(remote);
        if (r == 0 && file && file->connection != remote->connection) {
            if (request.operation == SHARE_CLOSE)
                return 0;
            r = open_file(remote, name, file);
        }
        if (r < 0 || request.operation == SHARE_OPEN)
            continue;

        request.handle = file ? file->handle : 0;
        r = exchange(remote, request, file ? SLICE("") : name, data);
        if (!can_repeat(&request, file))
            break;
    }
    return r == -ENOTCONN ? -EIO : r;
}
