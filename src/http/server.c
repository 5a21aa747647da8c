#include "http/server.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/thread.h"

#define SHRINK_AFTER_MS 1000
#define LINGER_MS 5000
#define ACCEPT_PAUSE_MS 20
#define LAST_CALL_MS 1000

/* The values of `waiting_since` that are not a time. */
enum {
    BUSY = -1,
    EVICTED = -2,
};

struct server {
    struct http_service service;
    atomic_bool stopping;
    pthread_mutex_t lock;
    pthread_cond_t emptied;
    LIST_HEAD(, connection) connections;
    size_t count;
};

struct connection {
    LIST_ENTRY(connection) link;
    struct server *server;
    struct stream stream;
    /* It waits from the end of a response until it has sent a whole head, so trickling a head, or
     * a body that nobody wants, holds no place. */
    _Atomic int64_t waiting_since;
};

static struct http_service with_defaults(const struct http_service *given)
{
    struct http_service service = *given;

    service.max_connections = service.max_connections ?: 1024;
    service.head_ms = service.head_ms ?: 10000;
    service.idle_ms = service.idle_ms ?: 640000;
    service.stall_ms = service.stall_ms ?: 60000;
    return service;
}

static bool await_request(struct stream *stream, int64_t idle_ms)
{
    if (stream->unread.len > 0)
        return true;

    int64_t deadline = deadline_in(idle_ms);
    ssize_t count =
        stream_fill(stream, idle_ms > SHRINK_AFTER_MS ? deadline_in(SHRINK_AFTER_MS) : deadline);
    if (count == -ETIMEDOUT) {
        stream_shrink(stream);
        count = stream_fill(stream, deadline);
    }
    return count > 0;
}

/* Closing with unread input resets the connection, which can cost the client its response. */
static void linger(struct stream *stream)
{
    int64_t deadline = deadline_in(LINGER_MS);

    do
        stream->unread.len = 0;
    while (clock_now_ms() < deadline && stream_fill(stream, deadline) > 0);
}

static bool discard_body(struct http_message *request)
{
    if (request->body.state == BODY_DONE)
        return true;

    int64_t deadline = deadline_in(LINGER_MS);
    struct slice piece;
    struct error ignored;
    while (clock_now_ms() < deadline && http_message_read(request, &piece, deadline, &ignored) > 0)
        continue;
    return request->body.state == BODY_DONE;
}

static void refuse_request(struct http_exchange *exchange, const struct error *err)
{
    exchange->request.head = (struct http_head){.closes = true};
    exchange->request.body.state = BODY_BROKEN;
    http_respond_error(exchange, http_status_of_read_error(err->code), "%s", err->message);
}

/* Returns whether the connection may carry another request. */
static bool conclude(struct http_exchange *exchange, _Atomic int64_t *waiting_since)
{
    if (exchange->progress == RESPONSE_NONE)
        http_respond_error(exchange, 500, "the request got no response");
    if (http_finish(exchange) < 0)
        return false;

    atomic_compare_exchange_strong(waiting_since, &(int64_t){BUSY}, clock_now_ms());
    if (!exchange->closes)
        return discard_body(&exchange->request);

    exchange->stream->transport->finish(exchange->stream);
    if (exchange->request.body.state != BODY_DONE)
        linger(exchange->stream);
    return false;
}

static void serve_requests(struct stream *stream, const struct http_service *service,
                           _Atomic int64_t *waiting_since, const atomic_bool *stopping)
{
    struct http_exchange exchange = {.stream = stream, .fields = BUFFER(HTTP_HEAD_MAX)};
    struct error err;

    if (service->prepare &&
        service->prepare(stream, deadline_in(service->head_ms), service->context) < 0)
        return;

    for (int64_t idle_ms = service->head_ms; await_request(stream, idle_ms);
         idle_ms = service->idle_ms) {
        exchange.stall_ms = service->stall_ms;
        exchange.progress = RESPONSE_NONE;
        buffer_clear(&exchange.fields);

        if (http_message_read_request(&exchange.request, stream, deadline_in(service->head_ms),
                                      &err) < 0)
            refuse_request(&exchange, &err);
        else if (atomic_exchange(waiting_since, BUSY) == EVICTED)
            break;
        else
            service->handle(&exchange, service->context);

        if (!conclude(&exchange, waiting_since) || *stopping)
            break;
    }
    buffer_free(&exchange.fields);
    http_message_free(&exchange.request);
}

void http_serve_stream(struct stream *stream, const struct http_service *service)
{
    struct http_service complete = with_defaults(service);
    _Atomic int64_t waiting_since = BUSY;
    atomic_bool stopping = false;

    serve_requests(stream, &complete, &waiting_since, &stopping);
}

/* Closes under the lock, so that no one shuts down a descriptor whose number was reused. */
static void remove_connection(struct connection *connection)
{
    struct server *server = connection->server;
    WITH_LOCK(&server->lock);

    LIST_REMOVE(connection, link);
    stream_close(&connection->stream);
    free(connection);
    if (--server->count == 0)
        pthread_cond_signal(&server->emptied);
}

static void *run_connection(void *argument)
{
    struct connection *connection = argument;

    serve_requests(&connection->stream, &connection->server->service, &connection->waiting_since,
                   &connection->server->stopping);
    remove_connection(connection);
    return NULL;
}

static bool evict_if_waiting(struct connection *connection)
{
    int64_t since = connection->waiting_since;
    if (since < 0 || !atomic_compare_exchange_strong(&connection->waiting_since, &since, EVICTED))
        return false;

    shutdown(connection->stream.fd, SHUT_RDWR);
    return true;
}

static bool evict_longest_waiting(struct server *server)
{
    struct connection *connection;
    struct connection *longest = NULL;
    int64_t earliest = INT64_MAX;

    LIST_FOREACH (connection, &server->connections, link) {
        int64_t since = connection->waiting_since;
        if (since >= 0 && since <= earliest) {
            earliest = since;
            longest = connection;
        }
    }
    return longest && evict_if_waiting(longest);
}

static struct connection *add_connection(struct server *server, int fd)
{
    WITH_LOCK(&server->lock);

    if (server->count >= server->service.max_connections && !evict_longest_waiting(server))
        return NULL;

    struct connection *connection = xcalloc(1, sizeof *connection);
    connection->server = server;
    connection->stream = stream_of(fd);
    connection->waiting_since = clock_now_ms();
    LIST_INSERT_HEAD(&server->connections, connection, link);
    server->count++;
    return connection;
}

/* This is the thread that accepts, which never waits: a client that needs a handshake is told
 * nothing. */
static void say_busy(const struct server *server, struct stream *stream)
{
    if (server->service.prepare)
        return;

    struct http_exchange exchange = {.stream = stream, .closes = true, .fields = BUFFER(KIB)};

    (void)stream_try_fill(stream);
    http_add_header(&exchange, "Retry-After", "1");
    http_respond_error(&exchange, 503, "the server has too many connections");
    buffer_free(&exchange.fields);
}

static void admit(struct server *server, int fd)
{
    (void)setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));

    struct connection *connection = add_connection(server, fd);
    if (!connection) {
        _auto_stream_ struct stream refused = stream_of(fd);
        say_busy(server, &refused);
    } else if (thread_start(run_connection, connection, NULL) < 0) {
        say_busy(server, &connection->stream);
        remove_connection(connection);
    }
}

static int accept_until_stopped(struct server *server, int listener_fd, int stop_fd,
                                struct error *err)
{
    int r = fd_set_nonblocking(listener_fd, true);
    if (r < 0)
        return fail_code(err, r, "use the listening socket");

    for (;;) {
        struct pollfd events[] = {{listener_fd, POLLIN}, {stop_fd, POLLIN}};
        if (TEMP_FAILURE_RETRY(poll(events, ARRAY_SIZE(events), -1)) < 0)
            return fail_errno(err, "wait for connections");
        if (events[1].revents)
            return 0;

        int fd = accept4(listener_fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd >= 0)
            admit(server, fd);
        else if (errno == EBADF || errno == EINVAL || errno == ENOTSOCK)
            return fail_errno(err, "accept a connection");
        else if (errno != EAGAIN && errno != ECONNABORTED)
            clock_sleep_ms(ACCEPT_PAUSE_MS); /* out of descriptors or memory, for now */
    }
}

static bool await_empty(struct server *server, int64_t duration_ms)
{
    int64_t deadline = deadline_in(duration_ms);

    while (server->count > 0 && condition_wait(&server->emptied, &server->lock, deadline))
        continue;
    return server->count == 0;
}

static bool end_connections(struct server *server, int64_t grace_ms)
{
    struct connection *connection;
    WITH_LOCK(&server->lock);

    server->stopping = true;
    LIST_FOREACH (connection, &server->connections, link)
        evict_if_waiting(connection);
    if (await_empty(server, grace_ms))
        return true;

    LIST_FOREACH (connection, &server->connections, link)
        shutdown(connection->stream.fd, SHUT_RDWR);
    return await_empty(server, LAST_CALL_MS);
}

int http_serve(int listener_fd, int stop_fd, int64_t grace_ms, const struct http_service *service,
               struct error *err)
{
    struct server *server = xcalloc(1, sizeof *server);

    server->service = with_defaults(service);
    pthread_mutex_init(&server->lock, NULL);
    pthread_cond_init(&server->emptied, NULL);

    int r = accept_until_stopped(server, listener_fd, stop_fd, err);
    if (!end_connections(server, grace_ms))
        return fail(err, -EBUSY, "some requests are still running"); /* and they need `server` */

    free(server);
    return r;
}
