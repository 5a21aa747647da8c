#include "http/relay.h"

#include <errno.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/clock.h"
#include "http/pump.h"

#define QUIET_MS 1000

/* Both directions between a client and an upstream. */
struct passage {
    const struct http_relay *relay;
    struct pump up, down;
};

#define _auto_passage_ _cleanup_(passage_free)

static void passage_free(struct passage *passage)
{
    pump_free(&passage->up);
    pump_free(&passage->down);
}

static int check_wanted(const struct http_relay *relay, struct error *err)
{
    if (relay->still_wanted && !relay->still_wanted(relay->context))
        return fail(err, -ECANCELED, "the relay was called off");
    return 0;
}

/* No pump looks at a client whose upload is blocked. A hang-up may be an orderly close, after which
 * the upload is still owed, so only an error counts; a failed write has taken that error. */
static bool client_was_reset(const struct passage *passage)
{
    struct pollfd client = {.fd = passage->up.from->fd};

    return passage->down.state == PUMP_WRITE_FAILED ||
           (poll(&client, 1, 0) > 0 && (client.revents & POLLERR));
}

/* Waits until a pump can go on, or until one of `client_events` says that the client has left. */
static int await_movement(struct passage *passage, short client_events, struct error *err)
{
    struct pollfd events[] = {
        pump_awaited(&passage->up),
        pump_awaited(&passage->down),
        {client_events ? passage->up.from->fd : -1, client_events},
    };

    for (int64_t left_ms = passage->relay->idle_ms; left_ms > 0; left_ms -= QUIET_MS) {
        int ready =
            (int)TEMP_FAILURE_RETRY(poll(events, ARRAY_SIZE(events), (int)MIN(left_ms, QUIET_MS)));
        if (ready < 0)
            return fail_errno(err, "wait for data");
        if (events[2].revents || (ready == 0 && client_was_reset(passage)))
            return fail(err, -ECONNABORTED, "the client has left");
        if (events[0].revents)
            pump_wake(&passage->up);
        if (events[1].revents)
            pump_wake(&passage->down);
        if (ready > 0)
            return 0;

        pump_rest(&passage->up);
        pump_rest(&passage->down);
        int r = check_wanted(passage->relay, err);
        if (r < 0)
            return r;
    }
    return fail(err, -ETIMEDOUT, "nothing moved for %lld ms", (long long)passage->relay->idle_ms);
}

static int step_raw(struct pump *pump, struct error *err)
{
    bool was_running = pump->state == PUMP_RUNNING;

    int r = pump_step(pump, err);
    if (was_running && pump->state == PUMP_DONE)
        pump->to->transport->finish(pump->to);
    /* What the peer said before it stopped reading is still owed to the other side. */
    return pump->state == PUMP_WRITE_FAILED ? was_running : r;
}

static int tunnel(struct stream *client, const struct http_relay *relay, struct error *err)
{
    struct http_body up = http_body_of_length(HTTP_UNTIL_CLOSE);
    struct http_body down = up;
    _auto_passage_ struct passage passage = {
        relay,
        pump_between(client, relay->upstream, &up),
        pump_between(relay->upstream, client, &down),
    };

    while (passage.up.state == PUMP_RUNNING || passage.down.state == PUMP_RUNNING) {
        int sent = step_raw(&passage.up, err);
        int r = sent < 0 ? sent : step_raw(&passage.down, err);
        if (r == 0 && sent == 0)
            r = await_movement(&passage, 0, err);
        if (r < 0)
            return r;
    }
    return 0;
}

int stream_tunnel(struct stream *a, struct stream *b, int64_t idle_ms, struct error *err)
{
    return tunnel(a, &(struct http_relay){.upstream = b, .idle_ms = idle_ms}, err);
}

static void format_upgrade(struct buffer *out, const struct http_head *head)
{
    http_format_field(out, SLICE("Connection"), SLICE("Upgrade"));
    http_format_field(out, SLICE("Upgrade"), http_head_get(head, "Upgrade"));
}

static void format_request(struct buffer *out, const struct http_head *head)
{
    buffer_append(out, head->method);
    buffer_append_byte(out, ' ');
    buffer_append(out, head->target);
    buffer_append(out, SLICE(" HTTP/1.1\r\n"));
    if (!http_head_get(head, "Host").ptr)
        http_format_field(out, SLICE("Host"), SLICE("localhost"));
    http_format_end_to_end_fields(out, head);
    if (head->upgrades)
        format_upgrade(out, head);
    if (head->body_length != 0 || http_head_get(head, "Content-Length").ptr)
        http_format_body_length(out, head->body_length);
    buffer_append(out, SLICE("\r\n"));
}

static void format_response_start(struct buffer *out, const struct http_head *head)
{
    buffer_printf(out, "HTTP/1.1 %d %.*s\r\n", head->status, SLICE_ARG(head->reason));
    http_format_end_to_end_fields(out, head);
}

/* An upstream that stops reading the request may still answer it. */
static int step_request(struct passage *passage, struct error *err)
{
    int r = pump_step(&passage->up, err);
    return passage->up.state == PUMP_WRITE_FAILED ? 0 : r;
}

/* A client that has closed its side still wants what it sent before to be passed on. */
static int await_exchange(struct passage *passage, struct error *err)
{
    return await_movement(passage, passage->up.state == PUMP_RUNNING ? POLLHUP : POLLRDHUP, err);
}

static int receive_head(struct passage *passage, struct slice method, struct http_message *response,
                        struct error *err)
{
    struct stream *upstream = passage->relay->upstream;

    upstream->drained = true;
    for (;;) {
        int r = step_request(passage, err);
        if (r == 0 || (r > 0 && passage->up.state == PUMP_DONE))
            r = await_exchange(passage, err);
        if (r < 0)
            return r;

        while (!upstream->drained) {
            ssize_t count = stream_try_fill(upstream);
            if (count == -EAGAIN) {
                upstream->drained = true;
                break;
            }
            if (count <= 0)
                return http_message_head_cut(upstream, count, err);

            r = http_message_take_response(response, upstream, method, err);
            if (r != -EAGAIN)
                return r;
        }
    }
}

static int switch_protocols(struct http_exchange *exchange, struct passage *passage,
                            const struct http_head *response, struct error *err)
{
    struct buffer *head = &passage->down.queued;

    if (!exchange->request.head.upgrades)
        return fail(err, -EBADMSG, "the server switched protocols without being asked");

    format_response_start(head, response);
    format_upgrade(head, response);
    buffer_append(head, SLICE("\r\n"));
    exchange->progress = RESPONSE_COMPLETE;
    exchange->status = response->status;
    exchange->closes = true;

    struct slice text = buffer_slice(head);
    int r = stream_write(exchange->stream, &text, 1, exchange->stall_ms);
    if (r < 0)
        return fail_code(err, r, "write the response");
    return tunnel(exchange->stream, passage->relay, err);
}

/* The length to announce. An answer to HEAD states that of the body which it leaves out. */
static int64_t announced_length(const struct http_head *response, bool filtered)
{
    int64_t length;

    if (!filtered && slice_to_int(http_head_get(response, "Content-Length"), 0, INT64_MAX, &length))
        return length;
    return HTTP_CHUNKED;
}

static int pass_response(struct http_exchange *exchange, struct passage *passage,
                         const struct http_head *response, struct error *err)
{
    const struct http_relay *relay = passage->relay;
    struct pump *down = &passage->down;

    down->filter = response->body_length != 0 ? relay->filter_response : NULL;
    down->closed_in_order = relay->closed_in_order;
    down->context = relay->context;
    format_response_start(&down->queued, response);
    http_conclude_head(exchange, &down->queued, response->status,
                       announced_length(response, down->filter != NULL));
    down->chunks = exchange->unsent == HTTP_CHUNKED;

    for (;;) {
        int received = pump_step(down, err);
        if (down->state == PUMP_DONE)
            break;

        int r = received < 0 ? received : step_request(passage, err);
        if (r == 0 && received == 0)
            r = await_exchange(passage, err);
        if (r < 0)
            return r;
    }
    exchange->progress = RESPONSE_COMPLETE;
    return 0;
}

static int relay_exchange(struct http_exchange *exchange, struct http_relay *relay,
                          struct error *err)
{
    const struct http_head *request = &exchange->request.head;
    _auto_message_ struct http_message response = {0};
    _auto_passage_ struct passage passage = {
        relay,
        pump_between(exchange->stream, relay->upstream, &exchange->request.body),
        pump_between(relay->upstream, exchange->stream, &response.body),
    };

    format_request(&passage.up.queued, request);
    passage.up.chunks = request->body_length == HTTP_CHUNKED;

    int r = receive_head(&passage, request->method, &response, err);
    if (r < 0)
        return r;
    if (relay->edit_response)
        relay->edit_response(&response.head, relay->context);
    if (response.head.upgrades)
        return switch_protocols(exchange, &passage, &response.head, err);

    r = pass_response(exchange, &passage, &response.head, err);
    relay->upstream_reusable = r >= 0 && passage.up.state == PUMP_DONE && !response.head.closes &&
                               relay->upstream->unread.len == 0;
    return r;
}

int http_relay(struct http_exchange *exchange, struct http_relay *relay, struct error *err)
{
    relay->upstream_reusable = false;

    int r = http_continue(exchange, err);
    if (r >= 0)
        r = relay_exchange(exchange, relay, err);
    if (r < 0 && (exchange->progress != RESPONSE_NONE || r == -ECONNABORTED))
        http_abort(exchange);
    return r;
}
