/* The VM has no network card. The host's redirect is repeated inside, and what it catches is
 * dialled again by the monitor, so the host's kernel never sees a packet that the VM made. */
#include <errno.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/thread.h"
#include "vm/init/init.h"

#define QUERIES_MAX 256
#define QUERY_PATIENCE_MS 15000

struct query {
    struct mux *mux;
    int socket;
    union vm_address client;
    alignas(struct cmsghdr) char destination[CMSG_SPACE(sizeof(struct in_pktinfo))];
    char bytes[4 * KIB];
    struct iovec part;
    struct msghdr message;
};

static atomic_int query_count;

void outbound_relay_connection(struct machine *machine, int listener)
{
    struct vm_call call = {VM_CALL_TCP};
    socklen_t size = sizeof call.address;
    const int on = 1;

    _auto_close_ int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd >= 0 && getsockname(fd, &call.address.any, &size) == 0 &&
        setsockopt(fd, SOL_TCP, TCP_NODELAY, &on, sizeof on) == 0)
        mux_open(machine->mux, take_fd(&fd), link_pack_call(&call));
}

/* The reply must come from whichever resolver was asked. */
static void reply(struct query *query, size_t size)
{
    unsigned char *data = CMSG_DATA(CMSG_FIRSTHDR(&query->message));
    struct in_pktinfo asked;

    memcpy(&asked, data, sizeof asked);
    memcpy(data, &(struct in_pktinfo){.ipi_spec_dst = asked.ipi_addr}, sizeof asked);
    query->part.iov_len = size;
    sendmsg(query->socket, &query->message, 0);
}

/* A stream for each query keeps the datagrams apart. */
static void *resolve(void *argument)
{
    _auto_free_ struct query *query = argument;
    _auto_close_ int fd = mux_connect(query->mux, link_pack_call(&(struct vm_call){VM_CALL_DNS}));
    ssize_t size = 0;

    if (fd >= 0 && write(fd, query->bytes, query->part.iov_len) > 0 &&
        fd_wait(fd, POLLIN, deadline_in(QUERY_PATIENCE_MS)) > 0)
        size = read(fd, query->bytes, sizeof query->bytes);
    if (size > 0)
        reply(query, (size_t)size);
    query_count--;
    return NULL;
}

void outbound_relay_query(struct machine *machine, int socket_fd)
{
    _auto_free_ struct query *query = xcalloc(1, sizeof *query);

    query->mux = machine->mux;
    query->socket = socket_fd;
    query->part = (struct iovec){query->bytes, sizeof query->bytes};
    query->message = (struct msghdr){
        .msg_name = &query->client,
        .msg_namelen = sizeof query->client,
        .msg_iov = &query->part,
        .msg_iovlen = 1,
        .msg_control = query->destination,
        .msg_controllen = sizeof query->destination,
    };
    ssize_t size = recvmsg(socket_fd, &query->message, 0);
    if (size <= 0 || !CMSG_FIRSTHDR(&query->message) || query_count >= QUERIES_MAX)
        return;

    query->part.iov_len = (size_t)size;
    query_count++;
    if (thread_start(resolve, query, NULL) == 0)
        take_ptr(&query);
    else
        query_count--;
}
