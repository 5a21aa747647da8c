/* Requests between nodes: HTTP/1.1 over mutual TLS, on connections that are kept. */
#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <string.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/log.h"
#include "cluster/state.h"
#include "http/relay.h"
#include "http/tls.h"

#define SCHEME_HEADER "Areia-Client-Scheme"
#define CONNECT_MS 2000
#define IDLE_MS 60000
#define STOP_GRACE_MS 1000
#define LIVENESS_CHECK_MS 3000

static _Thread_local bool serves_peer, peers_client_is_secure;

/* A peer that vanishes is noticed within half a minute. Accepted sockets inherit this. */
static void tune(int fd)
{
    (void)setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    (void)setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    (void)setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &(int){10}, sizeof(int));
    (void)setsockopt(fd, IPPROTO_TCP, TCP_KEEPINTVL, &(int){5}, sizeof(int));
    (void)setsockopt(fd, IPPROTO_TCP, TCP_KEEPCNT, &(int){4}, sizeof(int));
}

int peers_listen(struct cluster *cluster, const char *address, struct error *err)
{
    if (tcp_listen(address, &cluster->listener, cluster->address, err) < 0)
        return fail_context(err, "--node-address");
    if (slice_starts_with(slice_of(cluster->address), "0.0.0.0:") ||
        slice_starts_with(slice_of(cluster->address), "[::]:"))
        return fail(err, -EINVAL, "--node-address wants the one address that other nodes reach");
    tune(cluster->listener);
    return 0;
}

struct peer_server {
    struct cluster *cluster;
    struct http_service inner;
    int stop_fd;
};

static int accept_peer(struct stream *stream, int64_t deadline, void *context)
{
    const struct peer_server *server = context;
    SSL *session = SSL_new(server->cluster->tls);
    struct error unreported; /* anyone can cause one */

    if (!session)
        return -ENOMEM;
    SSL_set_accept_state(session);
    return stream_start_tls(stream, session, deadline, &unreported);
}

static void handle_peer(struct http_exchange *exchange, void *context)
{
    const struct peer_server *server = context;

    serves_peer = true;
    peers_client_is_secure = slice_is(http_header(exchange, SCHEME_HEADER), "https");
    http_head_remove(&exchange->request.head, SCHEME_HEADER);
    server->inner.handle(exchange, server->inner.context);
    serves_peer = false;
}

static void *serve_peers(void *context)
{
    struct peer_server *server = context;
    struct http_service service = server->inner;
    struct error err;

    service.handle = handle_peer;
    service.prepare = accept_peer;
    service.context = server;
    int r = http_serve(server->cluster->listener, server->stop_fd, STOP_GRACE_MS, &service, &err);
    if (r < 0 && r != -EBUSY)
        log_error("serve other nodes: %s", err.message);
    return NULL;
}

int cluster_serve(struct cluster *cluster, const struct http_service *service, int stop_fd,
                  struct error *err)
{
    static struct peer_server server;

    server = (struct peer_server){cluster, *service, stop_fd};
    int r = cluster ? thread_start(serve_peers, &server, &cluster->peer_thread) : 0;
    return r < 0 ? fail_code(err, r, "start a thread") : 0;
}

void cluster_finish_serving(struct cluster *cluster, int stop_fd)
{
    if (cluster && eventfd_write(stop_fd, 1) == 0)
        pthread_join(cluster->peer_thread, NULL);
}

bool cluster_serves_peer(void)
{
    return serves_peer;
}

bool cluster_client_is_secure(const struct http_exchange *exchange)
{
    return serves_peer ? peers_client_is_secure : !stream_is_plain(exchange->stream);
}

/* The newest, so that the others grow old and go. */
static struct stream take_idle(struct cluster *cluster, const struct node *node)
{
    WITH_LOCK(&cluster->lock);

    for (size_t i = cluster->idle_count; i-- > 0;) {
        struct idle_peer *idle = &cluster->idle[i];
        bool is_old = clock_now_ms() > idle->since + IDLE_MS;
        if (!is_old && strcmp(idle->node_id, node->id) != 0)
            continue;

        _auto_stream_ struct stream stream = idle->stream;
        memmove(idle, idle + 1, (--cluster->idle_count - i) * sizeof *idle);
        if (!is_old && node_is_responsive(node) &&
            poll(&(struct pollfd){stream.fd, POLLIN}, 1, 0) == 0)
            return take_stream(&stream);
    }
    return STREAM_CLOSED;
}

static void keep_idle(struct cluster *cluster, const struct node *node, struct stream *stream)
{
    stream_shrink(stream);
    WITH_LOCK(&cluster->lock);

    if (cluster->idle_count == IDLE_PEERS_MAX) {
        stream_close(&cluster->idle->stream);
        memmove(cluster->idle, cluster->idle + 1, --cluster->idle_count * sizeof *cluster->idle);
    }
    struct idle_peer *idle = &cluster->idle[cluster->idle_count++];
    *idle = (struct idle_peer){take_stream(stream), .since = clock_now_ms()};
    memcpy(idle->node_id, node->id, sizeof idle->node_id);
}

static int dial(struct cluster *cluster, const struct node *node, struct stream *stream,
                struct error *err)
{
    _auto_addresses_ struct addrinfo *address = NULL;
    int64_t deadline = deadline_in(CONNECT_MS);

    if (tcp_resolve(node->address, AI_NUMERICHOST, &address, err) < 0)
        return err->code;
    int fd = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    int r = fd < 0
                ? -errno
                : stream_connect_tcp(fd, address->ai_addr, address->ai_addrlen, deadline, stream);
    if (r < 0)
        return fail_code(err, r, "connect");
    tune(fd);

    /* Another node may have been given its address. */
    SSL *session = SSL_new(cluster->tls);
    if (!session || !SSL_set1_host(session, node->id)) {
        SSL_free(session);
        return fail_tls(err, -ENOMEM, "start TLS");
    }
    SSL_set_connect_state(session);
    return stream_start_tls(stream, session, deadline, err);
}

static int reach(struct cluster *cluster, const struct node *node, struct stream *stream,
                 struct error *err)
{
    *stream = take_idle(cluster, node);
    if (stream->fd < 0 && dial(cluster, node, stream, err) < 0)
        return fail(err, -EHOSTUNREACH, "node %s does not answer: %s", node->name, err->message);
    return 0;
}

struct forwarding {
    struct cluster *cluster;
    const struct node *node;
    struct http_exchange *exchange;
    int64_t check_at;
};

/* The node that answers adds the same fields of its own. */
static void drop_own_fields(struct http_head *response, void *context)
{
    const struct forwarding *forwarding = context;

    (void)response;
    buffer_clear(&forwarding->exchange->fields);
}

/* TCP would wait a quarter of an hour for a node that was cut off with our bytes under way. */
static bool node_lives(void *context)
{
    struct forwarding *forwarding = context;
    struct error ignored;
    struct node now;

    if (clock_now_ms() < forwarding->check_at)
        return true;
    forwarding->check_at = deadline_in(LIVENESS_CHECK_MS);
    return cluster_owner(forwarding->cluster, OWNED_NODE, forwarding->node->id, &now, &ignored) <=
               0 ||
           (now.state != NODE_DEAD && now.epoch == forwarding->node->epoch);
}

static int explain(const struct node *node, const struct http_exchange *exchange, struct error *err)
{
    /* A gateway that restarts closes its idle connections, perhaps just as we send. */
    bool may_repeat = err->code == -ENOTCONN && exchange->request.head.body_length == 0 &&
                      (http_method_is(exchange, "GET") || http_method_is(exchange, "HEAD"));

    if (exchange->request.body.state == BODY_BROKEN)
        return err->code = -EINVAL;
    return fail(err, may_repeat ? -EHOSTUNREACH : -EAGAIN, "node %s stopped answering: %s",
                node->name, err->message);
}

int cluster_forward(struct cluster *cluster, const struct node *node,
                    struct http_exchange *exchange, struct error *err)
{
    struct forwarding forwarding = {cluster, node, exchange, deadline_in(LIVENESS_CHECK_MS)};
    _auto_stream_ struct stream stream = STREAM_CLOSED;
    struct http_relay relay = {
        .upstream = &stream,
        .idle_ms = INT64_MAX, /* the owner has the limits */
        .edit_response = drop_own_fields,
        .still_wanted = node_lives,
        .context = &forwarding,
    };

    if (!http_head_set(&exchange->request.head, SCHEME_HEADER,
                       cluster_client_is_secure(exchange) ? SLICE("https") : SLICE("http")))
        return fail(err, -EINVAL, "the request has too many headers");
    if (reach(cluster, node, &stream, err) < 0)
        return err->code;
    if (http_relay(exchange, &relay, err) < 0)
        return explain(node, exchange, err);
    if (relay.upstream_reusable)
        keep_idle(cluster, node, &stream);
    return 0;
}

int cluster_call(struct cluster *cluster, const struct node *node,
                 const struct http_request *request, struct buffer *body, int64_t deadline,
                 struct error *err)
{
    _auto_message_ struct http_message response = {0};
    _auto_stream_ struct stream stream = STREAM_CLOSED;

    if (reach(cluster, node, &stream, err) < 0)
        return err->code;
    if (http_send(&stream, request, &response, deadline, err) < 0 ||
        http_message_read_all(&response, body, deadline, err) < 0)
        return fail_context(err, "node %s", node->name);
    if (!response.head.closes)
        keep_idle(cluster, node, &stream);
    return response.head.status;
}
