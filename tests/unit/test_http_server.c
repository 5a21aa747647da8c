/* A real server on loopback, alone and behind a second one that relays to it. */
#include "http/server.h"

#include <errno.h>
#include <netinet/in.h>
#include <poll.h>
#include <semaphore.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/thread.h"
#include "http/client.h"
#include "http/relay.h"
#include "text_checks.h"

#define PATIENCE_MS 30000
#define SOON deadline_in(PATIENCE_MS)
#define VERSION " HTTP/1.1\r\nHost: h\r\n"

struct site {
    struct http_service service;
    struct sockaddr_in address;
    int listener_fd, stop_fd;
    pthread_t thread;
};

static struct site origin, front;
static struct buffer bulk = {.max = 6 * MIB};
static sem_t client_lost;

static struct stream dial(const struct site *site)
{
    struct stream stream = STREAM_CLOSED;

    stream_connect_tcp(socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0),
                       (const struct sockaddr *)&site->address, sizeof site->address, SOON,
                       &stream);
    return stream;
}

static void echo_as_it_comes(struct http_exchange *exchange)
{
    struct slice piece;
    struct error err;

    http_continue(exchange, &err);
    http_start(exchange, 200, NULL, HTTP_CHUNKED);
    while (http_read(exchange, &piece, &err) > 0)
        http_write(exchange, piece);
}

static void echo_whole(struct http_exchange *exchange)
{
    _auto_buffer_ struct buffer body = BUFFER(bulk.max);
    struct error err;

    if (http_read_body(exchange, &body, &err) < 0)
        http_respond_error(exchange, http_status_of_read_error(err.code), "%s", err.message);
    else
        http_respond(exchange, 200, NULL, buffer_slice(&body));
}

static void send_file(struct http_exchange *exchange)
{
    _auto_close_ int fd = memfd_create("bulk", MFD_CLOEXEC);

    fd_write_all(fd, buffer_slice(&bulk), SOON);
    http_start(exchange, 200, NULL, HTTP_CHUNKED);
    http_write_file(exchange, fd, 0, bulk.len);
}

/* Sizes on both sides of where the relay turns from copying to splicing. */
static void send_uneven_chunks(struct http_exchange *exchange)
{
    static const size_t sizes[] = {90000, 90001, 1, 40000, 7, 700000, 32767, 32768, 32769, 11};
    struct slice rest = buffer_slice(&bulk);
    struct slice chunk;

    http_start(exchange, 200, NULL, HTTP_CHUNKED);
    for (size_t i = 0; rest.len > 0; i++) {
        slice_take(&rest, MIN(rest.len, sizes[i % ARRAY_SIZE(sizes)]), &chunk);
        http_write(exchange, chunk);
    }
}

static void serve_origin(struct http_exchange *exchange, void *context)
{
    struct slice path = exchange->request.head.path;

    (void)context;
    if (slice_is(path, "/duplex")) {
        echo_as_it_comes(exchange);
    } else if (slice_is(path, "/whole")) {
        echo_whole(exchange);
    } else if (slice_is(path, "/file")) {
        send_file(exchange);
    } else if (slice_is(path, "/chunks")) {
        send_uneven_chunks(exchange);
    } else if (slice_is(path, "/cut")) {
        http_start(exchange, 200, NULL, HTTP_CHUNKED);
        http_write(exchange, SLICE("half"));
        http_abort(exchange);
    } else if (slice_is(path, "/silent")) {
        http_start(exchange, 200, NULL, HTTP_CHUNKED);
        if (fd_wait(exchange->stream->fd, POLLRDHUP, SOON) > 0 && http_client_gone(exchange))
            sem_post(&client_lost);
    } else if (slice_is(path, "/endless")) {
        http_start(exchange, 200, NULL, HTTP_CHUNKED);
        while (http_write(exchange, buffer_slice(&bulk)) >= 0)
            continue;
        sem_post(&client_lost);
    } else {
        http_respond(exchange, 200, "text/plain", path);
    }
}

static void double_each_piece(struct slice piece, struct buffer *out, void *context)
{
    (void)context;
    buffer_append(out, piece);
    buffer_append(out, piece.len > 0 ? piece : SLICE("."));
}

static void serve_front(struct http_exchange *exchange, void *context)
{
    _auto_stream_ struct stream upstream = dial(&origin);
    struct http_relay relay = {&upstream, PATIENCE_MS};
    struct error err;

    (void)context;
    if (slice_is(exchange->request.head.query, "filter"))
        relay.filter_response = double_each_piece;
    if (http_relay(exchange, &relay, &err) < 0 && exchange->progress == RESPONSE_NONE)
        http_respond_error(exchange, 502, "%s", err.message);
}

static void *run_site(void *argument)
{
    struct site *site = argument;
    struct error err;

    return http_serve(site->listener_fd, site->stop_fd, 0, &site->service, &err) < 0 ? site : NULL;
}

static void open_site(struct site *site, struct http_service service)
{
    struct sockaddr *address = (struct sockaddr *)&site->address;

    *site = (struct site){
        service,
        {AF_INET, 0, {htonl(INADDR_LOOPBACK)}},
        socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0),
        eventfd(0, EFD_CLOEXEC),
    };
    assert_int_equal(bind(site->listener_fd, address, sizeof site->address), 0);
    assert_int_equal(listen(site->listener_fd, SOMAXCONN), 0);
    assert_int_equal(getsockname(site->listener_fd, address, &(socklen_t){sizeof site->address}),
                     0);
    assert_int_equal(thread_start(run_site, site, &site->thread), 0);
}

static void close_site(struct site *site)
{
    void *failed;

    eventfd_write(site->stop_fd, 1);
    pthread_join(site->thread, &failed);
    assert_null(failed);
    close_fd(&site->listener_fd);
    close_fd(&site->stop_fd);
}

static void say(struct stream *stream, const char *text)
{
    struct slice bytes = slice_of(text);

    assert_int_equal(stream_write(stream, &bytes, 1, PATIENCE_MS), 0);
}

static void expect_bytes(struct stream *stream, const char *text)
{
    struct slice got;

    while (!slice_take(&stream->unread, strlen(text), &got))
        assert_true(stream_fill(stream, SOON) > 0);
    assert_slice_equal(got, slice_of(text));
}

/* Returns the result of reading the body, which must equal `body` unless that is NULL. */
static int expect_response(struct stream *stream, int status, const char *body)
{
    _auto_message_ struct http_message response = {0};
    _auto_buffer_ struct buffer got = BUFFER(KIB);
    struct error err;

    assert_int_equal(http_message_read_response(&response, stream, SLICE("GET"), SOON, &err), 0);
    assert_int_equal(response.head.status, status);
    int r = http_message_read_all(&response, &got, SOON, &err);
    if (body)
        assert_string_equal(buffer_text(&got), body);
    return r;
}

static void pipelined_requests_are_answered_in_order(void **state)
{
    _auto_stream_ struct stream client = dial(*state);

    say(&client,
        "POST /ignores" VERSION "Content-Length: 6\r\n\r\nGET /x"
        "HEAD /head" VERSION "\r\n"
        "POST /whole" VERSION "Transfer-Encoding: chunked\r\n\r\n1\r\na\r\n1\r\nb\r\n0\r\n\r\n"
        "GET /last" VERSION "Connection: close\r\n\r\n");
    expect_response(&client, 200, "/ignores");
    expect_bytes(&client,
                 "HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\nContent-Length: 5\r\n\r\n");
    expect_response(&client, 200, "ab");
    expect_response(&client, 200, "/last");
    assert_int_equal(stream_fill(&client, SOON), 0);
}

static void bulk_arrives_unchanged_under_both_framings(void **state)
{
    _auto_stream_ struct stream client = dial(*state);
    const struct http_request requests[] = {
        {"POST", "/whole", .body = buffer_slice(&bulk)},
        {"GET", "/file"},
        {"GET", "/chunks"},
    };
    struct error err;

    for (size_t i = 0; i < ARRAY_SIZE(requests); i++) {
        _auto_buffer_ struct buffer got = BUFFER(bulk.max);
        assert_int_equal(http_call(&client, &requests[i], &got, SOON, &err), 200);
        assert_true(slice_equal(buffer_slice(&got), buffer_slice(&bulk)));
    }
}

static void both_bodies_stream_at_once(void **state)
{
    _auto_stream_ struct stream client = dial(*state);

    say(&client,
        "POST /duplex" VERSION "Expect: 100-continue\r\nTransfer-Encoding: chunked\r\n\r\n");
    expect_bytes(&client, "HTTP/1.1 100 Continue\r\n\r\n"
                          "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n");
    for (int i = 0; i < 3; i++) {
        say(&client, "1\r\nx\r\n");
        expect_bytes(&client, "1\r\nx\r\n");
    }
    say(&client, "0\r\n\r\n");
    expect_bytes(&client, "0\r\n\r\n");
}

static void an_http_1_0_client_gets_no_chunks(void **state)
{
    _auto_stream_ struct stream client = dial(*state);

    say(&client, "POST /duplex HTTP/1.0\r\nContent-Length: 2\r\n\r\nhi");
    expect_bytes(&client, "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\nhi");
    assert_int_equal(stream_fill(&client, SOON), 0);
}

static void an_aborted_response_does_not_look_whole(void **state)
{
    _auto_stream_ struct stream client = dial(*state);

    say(&client, "GET /cut" VERSION "\r\n");
    assert_int_equal(expect_response(&client, 200, "half"), -ECONNRESET);
}

static void a_silent_handler_learns_that_its_client_left(void **state)
{
    struct stream client = dial(*state);

    say(&client, "GET /silent" VERSION "\r\n");
    assert_true(stream_fill(&client, SOON) > 0);
    assert_int_equal(sem_trywait(&client_lost), -1);
    stream_close(&client);
    sem_wait(&client_lost);
}

static void a_refusal_reaches_a_client_that_is_still_sending(void **state)
{
    _auto_stream_ struct stream client = dial(*state);
    struct slice body = buffer_slice(&bulk);

    say(&client, "POST /whole" VERSION "Content-Length: 99999999\r\n\r\n");
    assert_int_equal(stream_write(&client, &body, 1, PATIENCE_MS), 0);
    expect_response(&client, 413, NULL);
}

static void a_filter_rewrites_the_body_and_its_framing(void **state)
{
    _auto_stream_ struct stream client = dial(&front);

    (void)state;
    say(&client, "GET /?filter" VERSION "\r\n");
    assert_int_equal(expect_response(&client, 200, "//."), 0);
}

static void slow_requests_and_dead_readers_are_dropped(void **state)
{
    struct site site;

    (void)state;
    open_site(&site, (struct http_service){serve_origin, .head_ms = 1000, .stall_ms = 50});
    _auto_stream_ struct stream slow = dial(&site);
    say(&slow, "GET /" VERSION);
    _auto_stream_ struct stream dead = dial(&site);
    say(&dead, "GET /endless" VERSION "\r\n");

    expect_response(&slow, 408, NULL);
    sem_wait(&client_lost);
    close_site(&site);
}

static void a_full_server_evicts_the_idle_and_never_the_busy(void **state)
{
    struct site site;

    (void)state;
    open_site(&site, (struct http_service){serve_origin, .max_connections = 1});
    _auto_stream_ struct stream idle = dial(&site);
    _auto_stream_ struct stream busy = dial(&site);
    say(&busy, "GET /silent" VERSION "\r\n");
    expect_bytes(&busy, "HTTP/1.1 200");
    assert_int_equal(stream_fill(&idle, SOON), 0);

    _auto_stream_ struct stream refused = dial(&site);
    expect_response(&refused, 503, NULL);
    assert_false(stream_peer_gone(&busy));
    close_site(&site);
    sem_wait(&client_lost);
}

static void a_body_that_nobody_wants_holds_no_place(void **state)
{
    static const char *const requests[] = {
        "POST /" VERSION "Content-Length: 1\r\n\r\n",
        "POST /" VERSION "Content-Length: 1\r\nConnection: close\r\n\r\n",
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(requests); i++) {
        struct site site;

        open_site(&site, (struct http_service){serve_origin, .max_connections = 1});
        _auto_stream_ struct stream holder = dial(&site);
        say(&holder, requests[i]);
        expect_response(&holder, 200, "/");
        clock_sleep_ms(500); /* it counts as waiting only just after its response */

        _auto_stream_ struct stream next = dial(&site);
        say(&next, "GET /next" VERSION "\r\n");
        expect_response(&next, 200, "/next");
        close_site(&site);
    }
}

static void an_urgent_byte_does_not_stop_a_spliced_body(void **state)
{
    _auto_stream_ struct stream client = dial(&front);
    struct slice half = {bulk.data, 1000000};

    (void)state;
    say(&client, "POST /whole" VERSION "Content-Length: 2000000\r\n\r\n");
    assert_int_equal(stream_write(&client, &half, 1, PATIENCE_MS), 0);
    assert_true(fd_wait(client.fd, POLLOUT, SOON) > 0);
    assert_int_equal(send(client.fd, "!", 1, MSG_OOB), 1);
    assert_int_equal(stream_write(&client, &half, 1, PATIENCE_MS), 0);
    expect_bytes(&client, "HTTP/1.1 200");
}

static void a_tunnel_notices_a_reset_behind_a_blocked_upload(void **state)
{
    struct site unserved = {.address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}}};
    struct sockaddr *address = (struct sockaddr *)&unserved.address;
    _auto_close_ int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct error err;

    (void)state;
    assert_int_equal(bind(listener, address, sizeof unserved.address), 0);
    assert_int_equal(listen(listener, 2), 0);
    assert_int_equal(getsockname(listener, address, &(socklen_t){sizeof unserved.address}), 0);
    struct stream client = dial(&unserved);
    _auto_stream_ struct stream accepted =
        stream_of(accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC));
    int pair[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair), 0);
    _auto_stream_ struct stream deaf = stream_of(pair[0]);
    _auto_close_ int never_read = pair[1];

    while (send(deaf.fd, bulk.data, bulk.len, 0) > 0)
        continue;
    assert_true(send(client.fd, bulk.data, 1000, 0) > 0);
    stream_reset_on_close(&client);
    stream_close(&client);
    assert_int_equal(stream_tunnel(&accepted, &deaf, 5000, &err), -ECONNABORTED);
}

static void *run_tunnel(void *argument)
{
    struct stream *ends = argument;
    struct error err;

    return stream_tunnel(&ends[0], &ends[1], PATIENCE_MS, &err) < 0 ? ends : NULL;
}

static void a_tunnel_passes_bulk_and_half_closes(void **state)
{
    _auto_buffer_ struct buffer got = BUFFER(bulk.max);
    struct http_request request = {"POST", "/whole", .body = buffer_slice(&bulk)};
    struct error err;
    pthread_t thread;
    void *failed;
    int pair[2];

    (void)state;
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair), 0);
    _auto_stream_ struct stream client = stream_of(pair[0]);
    struct stream ends[] = {stream_of(pair[1]), dial(&origin)};
    assert_int_equal(thread_start(run_tunnel, ends, &thread), 0);

    assert_int_equal(http_call(&client, &request, &got, SOON, &err), 200);
    assert_true(slice_equal(buffer_slice(&got), buffer_slice(&bulk)));
    say(&client, "GET /after" VERSION "\r\n");
    client.transport->finish(&client);
    expect_response(&client, 200, "/after");
    assert_int_equal(stream_fill(&client, SOON), 0);

    pthread_join(thread, &failed);
    assert_null(failed);
    assert_int_equal(ends[0].bytes_read, client.bytes_written);
    assert_int_equal(ends[1].bytes_written, client.bytes_written);
    stream_close(&ends[0]);
    stream_close(&ends[1]);
}

static int open_sites(void **state)
{
    (void)state;
    append_arbitrary(&bulk, bulk.max - 1);
    open_site(&origin, (struct http_service){serve_origin});
    open_site(&front, (struct http_service){serve_front});
    return sem_init(&client_lost, 0, 0);
}

static int close_sites(void **state)
{
    (void)state;
    close_site(&front);
    close_site(&origin);
    return 0;
}

#define DIRECT_AND_RELAYED(test)                          \
    {#test, test, .initial_state = &origin},              \
    {                                                     \
        #test " (relayed)", test, .initial_state = &front \
    }

int main(void)
{
    const struct CMUnitTest tests[] = {
        DIRECT_AND_RELAYED(pipelined_requests_are_answered_in_order),
        DIRECT_AND_RELAYED(bulk_arrives_unchanged_under_both_framings),
        DIRECT_AND_RELAYED(both_bodies_stream_at_once),
        DIRECT_AND_RELAYED(an_http_1_0_client_gets_no_chunks),
        DIRECT_AND_RELAYED(an_aborted_response_does_not_look_whole),
        DIRECT_AND_RELAYED(a_silent_handler_learns_that_its_client_left),
        DIRECT_AND_RELAYED(a_refusal_reaches_a_client_that_is_still_sending),
        cmocka_unit_test(a_filter_rewrites_the_body_and_its_framing),
        cmocka_unit_test(slow_requests_and_dead_readers_are_dropped),
        cmocka_unit_test(a_full_server_evicts_the_idle_and_never_the_busy),
        cmocka_unit_test(a_body_that_nobody_wants_holds_no_place),
        cmocka_unit_test(an_urgent_byte_does_not_stop_a_spliced_body),
        cmocka_unit_test(a_tunnel_notices_a_reset_behind_a_blocked_upload),
        cmocka_unit_test(a_tunnel_passes_bulk_and_half_closes),
    };
    return cmocka_run_group_tests(tests, open_sites, close_sites);
}
