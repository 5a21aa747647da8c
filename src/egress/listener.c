#include "egress/listener.h"

#include <arpa/nameser.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/log.h"
#include "base/thread.h"
#include "contract/network.h"
#include "egress/flow.h"
#include "egress/lookup.h"
#include "supervisor_client/client.h"

#define SUPERVISOR_RETRY_MS 200
#define SHORTAGE_PAUSE_MS 50

/* A connection, or a query with a socket of its own to answer on. */
struct task {
    struct gate *gate;
    int fd;
    struct destination destination;

    struct sockaddr_in sender;
    struct in_pktinfo arrival;
    struct dns_query query; /* points into `packet` */
    char packet[DNS_QUERY_MAX];
};

#define _auto_task_ _cleanup_(task_free)

static struct task *task_new(struct gate *gate)
{
    struct task *task = xcalloc(1, sizeof *task);

    task->gate = gate_hold(gate);
    task->fd = -1;
    return task;
}

static void task_free(struct task **task)
{
    if (!*task)
        return;
    close_fd(&(*task)->fd);
    gate_release(&(*task)->gate);
    free(take_ptr(task));
}

/* On success the thread has taken over *task. */
static bool task_start(struct task **task, void *(*run)(void *))
{
    struct gate *gate = (*task)->gate;
    struct error err;

    const char *refusal = gate_begin_task(gate);
    if (!refusal && thread_start(run, *task, NULL) >= 0) {
        *task = NULL;
        return true;
    }
    if (!refusal)
        gate_end_task(gate);
    fail(&err, -EPERM, "%s", refusal ?: "the host has too many threads");
    gate_report(gate, &(*task)->destination, &err);
    return false;
}

static void *run_connection(void *argument)
{
    _auto_task_ struct task *task = argument;

    flow_run(task->gate, take_fd(&task->fd), &task->destination);
    gate_end_task(task->gate);
    return NULL;
}

/* Both of these return false to ask for a pause: the host is short, or the sandbox sends junk. */
static bool take_connection(struct gate *gate, int listener_fd)
{
    _auto_task_ struct task *task = task_new(gate);
    union socket_address dialled = {0};

    task->fd = accept4(listener_fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (task->fd < 0 || getsockname(task->fd, &dialled.any, &(socklen_t){sizeof dialled}) < 0)
        return errno == EAGAIN || errno == ECONNABORTED;
    task->destination.has_address = true;
    task->destination.address = address_of_socket(&dialled.any, &task->destination.port);

    if (!task_start(&task, run_connection)) {
        _auto_stream_ struct stream refused = stream_of(take_fd(&task->fd));
        stream_reset_on_close(&refused);
    }
    return true;
}

union arrival_control {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(struct in_pktinfo))];
};

static void send_reply(const struct task *task, struct buffer *reply)
{
    union arrival_control control = {
        {CMSG_LEN(sizeof task->arrival), IPPROTO_IP, IP_PKTINFO},
    };
    const struct in_pktinfo source = {.ipi_spec_dst = task->arrival.ipi_addr};

    dns_fit_datagram(reply, &task->query);
    memcpy(control.bytes + CMSG_LEN(0), &source, sizeof source);

    struct iovec data = {reply->data, reply->len};
    struct msghdr envelope = {(void *)&task->sender, sizeof task->sender, &data, 1, &control,
                              sizeof control};
    (void)sendmsg(task->fd, &envelope, MSG_DONTWAIT);
}

static void *run_query(void *argument)
{
    _auto_task_ struct task *task = argument;
    _auto_buffer_ struct buffer reply = BUFFER(DNS_MESSAGE_MAX);

    lookup_answer(task->gate, &task->query, &reply);
    send_reply(task, &reply);
    gate_end_task(task->gate);
    return NULL;
}

static bool take_query(struct gate *gate, int socket_fd)
{
    _auto_task_ struct task *task = task_new(gate);
    _auto_buffer_ struct buffer reply = BUFFER(DNS_MESSAGE_MAX);
    union arrival_control control = {0};
    struct iovec data = {task->packet, sizeof task->packet};
    struct msghdr envelope = {&task->sender, sizeof task->sender, &data, 1,
                              &control,      sizeof control};

    ssize_t size = recvmsg(socket_fd, &envelope, MSG_DONTWAIT);
    if (size < 0 || !dns_parse_query((struct slice){task->packet, (size_t)size}, &task->query))
        return size < 0 && errno == EAGAIN;
    memcpy(&task->arrival, control.bytes + CMSG_LEN(0), sizeof task->arrival);
    memcpy(task->destination.name, task->query.name, HOSTNAME_SIZE);

    task->fd = fcntl(socket_fd, F_DUPFD_CLOEXEC, 0);
    if (task->fd < 0)
        return false;
    if (!task_start(&task, run_query)) {
        dns_reply(&reply, &task->query, ns_r_servfail, NULL, 0);
        send_reply(task, &reply);
    }
    return true;
}

static bool is_closed_within(const struct gate *gate, int64_t duration_ms)
{
    return fd_wait(gate->closed_fd, POLLIN, deadline_in(duration_ms)) != -ETIMEDOUT;
}

static bool fetch_sockets(const struct gate *gate, int fds[static NETWORK_FDS_MAX])
{
    struct error err;
    int r;

    for (int tries = 0; (r = supervisor_network(gate->service->instance, gate->id, fds, &err)) < 0;
         tries++) {
        if (r == -ESRCH || is_closed_within(gate, SUPERVISOR_RETRY_MS))
            return false;
        if (tries == 0)
            log_warning("sandbox %s has no network yet: %s", gate->id, err.message);
    }
    return true;
}

static void serve(struct gate *gate, const int fds[static NETWORK_FDS_MAX])
{
    struct pollfd events[REDIRECT_FD_COUNT + 1] = {[REDIRECT_FD_COUNT] = {gate->closed_fd, POLLIN}};

    for (int i = 0; i < REDIRECT_FD_COUNT; i++)
        events[i] = (struct pollfd){fds[i], POLLIN};

    while (!events[REDIRECT_FD_COUNT].revents) {
        bool ok = poll(events, ARRAY_SIZE(events), -1) > 0;
        for (int i = 0; ok && i < REDIRECT_FD_COUNT; i++)
            if (events[i].revents)
                ok =
                    i == REDIRECT_FD_DNS ? take_query(gate, fds[i]) : take_connection(gate, fds[i]);
        if (!ok && is_closed_within(gate, SHORTAGE_PAUSE_MS))
            return;
    }
}

static void *run_listener(void *argument)
{
    _auto_gate_ struct gate *gate = argument;
    int fds[NETWORK_FDS_MAX];

    if (!fetch_sockets(gate, fds))
        return NULL;
    serve(gate, fds);
    for (int i = 0; i < NETWORK_FDS_MAX; i++)
        close_fd(&fds[i]);
    return NULL;
}

int listener_start(struct gate *gate, struct error *err)
{
    struct gate *held = gate_hold(gate);

    int r = thread_start(run_listener, held, NULL);
    if (r >= 0)
        return 0;
    gate_release(&held);
    return fail_code(err, r, "start a thread");
}
