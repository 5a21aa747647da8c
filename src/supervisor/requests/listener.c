/* The supervisor's socket. A connection carries one request and one reply. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/unix.h"
#include "supervisor/requests/requests.h"

static int send_reply(int *connection, const struct supervisor_reply *reply, const int *fds,
                      size_t fd_count)
{
    _auto_close_ int fd = take_fd(connection);
    return fd < 0 ? -ENOTCONN : unix_send(fd, reply, sizeof *reply, fds, fd_count);
}

int requests_reply(int *connection, const struct sandbox_status *status,
                   const struct error *failure)
{
    struct supervisor_reply reply = {0};

    if (status)
        reply.status = *status;
    if (failure)
        reply.error = *failure;
    return send_reply(connection, &reply, NULL, 0);
}

static unsigned identify_caller(int connection)
{
    struct ucred peer;
    socklen_t size = sizeof peer;

    if (getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0)
        return 0;
    switch (peer.uid) {
    case 0:
        return FROM_ROOT;
    case UID_GATEWAY:
        return FROM_GATEWAY;
    case UID_EGRESS:
        return FROM_EGRESS;
    default:
        return 0;
    }
}

static int receive(struct call *call, struct error *err)
{
    ssize_t size =
        unix_receive(call->connection, &call->request, sizeof call->request, &call->input, 1);

    if (size != sizeof call->request || !request_is_well_formed(&call->request))
        return fail(err, -EBADMSG, "the request to the supervisor is malformed");
    return 0;
}

static void on_request(struct supervisor *supervisor, struct watch *watch)
{
    struct call call = {.connection = watch_stop(supervisor, watch), .fds = {-1, -1, -1, -1}};
    struct supervisor_reply reply = {0};
    size_t fd_count = 0;

    free(watch);
    const unsigned caller = identify_caller(call.connection);
    reply.error.code =
        receive(&call, &reply.error) ?: request_handle(supervisor, &call, caller, &reply.error);
    close_fd(&call.input);
    explicit_bzero(call.request.workspace.key, sizeof call.request.workspace.key);
    explicit_bzero(&call.request.saved, sizeof call.request.saved);
    reply.status = call.status;
    reply.room = call.room;
    while (fd_count < NETWORK_FDS_MAX && call.fds[fd_count] >= 0)
        fd_count++;

    send_reply(&call.connection, &reply, call.fds, reply.error.code < 0 ? 0 : fd_count);
    for (size_t i = 0; i < fd_count; i++)
        close_fd(&call.fds[i]);
}

static void on_connection(struct supervisor *supervisor, struct watch *watch)
{
    int fd = accept4(watch->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

    if (fd >= 0)
        watch_start(supervisor, xcalloc(1, sizeof(struct watch)), fd, on_request, NULL);
    else if (errno == EMFILE || errno == ENFILE)
        clock_sleep_ms(10); /* the connection stays ready, and must not make us spin */
}

int requests_listen(struct supervisor *supervisor, struct error *err)
{
    _auto_free_ char *path = instance_supervisor_socket(supervisor->site.instance);
    _auto_close_ int fd = unix_listen(path, SOCK_SEQPACKET | SOCK_NONBLOCK, UID_GATEWAY);
    if (fd < 0)
        return fail_code(err, fd, "listen on %s", path);
    if (chown(path, UID_GATEWAY, UID_EGRESS) < 0 || chmod(path, 0660) < 0)
        return fail_errno(err, "open %s to egress", path);

    watch_start(supervisor, &supervisor->requests, take_fd(&fd), on_connection, NULL);
    return 0;
}
