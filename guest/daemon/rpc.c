#include "daemon/rpc.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>

#include "base/clock.h"
#include "base/encoding.h"
#include "daemon/sandbox.h"

#define MESSAGE_MAX (16 * MIB)
/* Parsing takes a few times a message's size, so those above this take turns. */
#define LARGE_MESSAGE MIB
/* A parsed value takes up to 200 bytes, however short its text. */
#define MESSAGE_COMMAS_MAX 150000
#define REPLY_MAX (8 * MIB)
#define REPLY_FLUSH_AT (64 * KIB)
#define KEEPALIVE_DEFAULT_S 90
#define LOCK_PATIENCE_MS 60000
/* A client may leave its stream unread for long, as Python's background handles do. */
#define STREAM_STALL_MS (24LL * 3600 * 1000)

#define UNARY_TYPE "application/json"
#define STREAM_TYPE "application/connect+json"

struct code {
    const char *name;
    int status;
};

static pthread_mutex_t large_message_turn = PTHREAD_MUTEX_INITIALIZER;

static struct code code_of(int error)
{
    switch (-error) {
    case EINVAL:
    case EBADMSG:
    case EFBIG:
    case EISDIR:
    case ELOOP:
    case ENAMETOOLONG:
    case ENOTDIR:
        return (struct code){"invalid_argument", 400};
    case EKEYREJECTED:
        return (struct code){"unauthenticated", 401};
    case ENOENT:
        return (struct code){"not_found", 404};
    case EEXIST:
        return (struct code){"already_exists", 409};
    case EAGAIN:
    case EMFILE:
    case ENOBUFS:
        return (struct code){"resource_exhausted", 429};
    case ENOSYS:
        return (struct code){"unimplemented", 501};
    case ETIMEDOUT:
        return (struct code){"deadline_exceeded", 504};
    default:
        return (struct code){"internal", 500};
    }
}

static int client_left(struct error *err)
{
    return fail(err, -ECONNRESET, "the client has left");
}

int call_lock(const struct call *call, pthread_mutex_t *mutex, struct error *err)
{
    int64_t deadline = MIN(call->deadline, deadline_in(LOCK_PATIENCE_MS));
    struct timespec until = {deadline / 1000, deadline % 1000 * 1000000};

    if (pthread_mutex_clocklock(mutex, CLOCK_MONOTONIC, &until) != 0)
        return fail(err, -ETIMEDOUT, "timed out behind an earlier request");
    return 0;
}

void call_drop_request(struct call *call)
{
    json_decref(take_ptr(&call->request));
    frame_reset(&call->decoder);
    if (call->holds_large_message)
        pthread_mutex_unlock(&large_message_turn);
    call->holds_large_message = false;
}

/* Makes sure that `unread` holds something. Returns 1, or 0 at the end of the body. */
static int fill(struct call *call, int64_t deadline, struct error *err)
{
    if (call->decoder.message.len > LARGE_MESSAGE && !call->holds_large_message) {
        if (call_lock(call, &large_message_turn, err) < 0)
            return err->code;
        call->holds_large_message = true;
    }
    if (call->unread.len > 0)
        return 1;

    call->exchange->stall_ms = MAX(1, MIN(deadline, call->deadline) - clock_now_ms());
    int r = http_read(call->exchange, &call->unread, err);
    call->exchange->stall_ms = call->is_stream ? STREAM_STALL_MS : HTTP_BODY_TIMEOUT_MS;
    return r;
}

static int parse_request(struct call *call, struct error *err)
{
    struct slice text = buffer_slice(&call->decoder.message), skipped;
    size_t commas = 0;

    for (struct slice rest = text; slice_take_until(&rest, ',', &skipped);)
        if (++commas > MESSAGE_COMMAS_MAX)
            return fail(err, -EFBIG, "the message has more than %d values", MESSAGE_COMMAS_MAX);

    int r = json_parse_object(text, &call->request, err);
    frame_reset(&call->decoder);
    return r < 0 ? r : 1;
}

static int receive_body(struct call *call, struct error *err)
{
    int64_t deadline = deadline_in(HTTP_BODY_TIMEOUT_MS);
    int r;

    while ((r = fill(call, deadline, err)) > 0) {
        if (!buffer_append(&call->decoder.message, call->unread))
            return fail(err, -EFBIG, "the message is over the limit of %zu bytes", MESSAGE_MAX);
        call->unread.len = 0;
    }
    return r < 0 ? r : parse_request(call, err);
}

static int receive_frame(struct call *call, int64_t deadline, struct error *err)
{
    int r;

    while ((r = fill(call, deadline, err)) > 0) {
        deadline = MIN(deadline, deadline_in(HTTP_BODY_TIMEOUT_MS));
        r = frame_decode(&call->decoder, &call->unread, err);
        if (r != 0)
            return r < 0 ? r : parse_request(call, err);
    }
    if (r == 0 && call->decoder.header_len > 0)
        return fail(err, -EINVAL, "the request ends inside a frame");
    return r;
}

int call_receive(struct call *call, struct error *err)
{
    call_drop_request(call);
    return receive_frame(call, deadline_in(STREAM_STALL_MS), err);
}

static int send_frame(struct call *call, enum frame_flags flags, struct slice message)
{
    char header[FRAME_HEADER_SIZE];
    struct slice parts[] = {frame_header(flags, message.len, header), message};

    if (call->exchange->progress == RESPONSE_NONE) {
        int r = http_start(call->exchange, 200, STREAM_TYPE, HTTP_CHUNKED);
        if (r < 0)
            return r;
    }
    call->last_sent = clock_now_ms();
    return http_write_parts(call->exchange, parts, ARRAY_SIZE(parts));
}

int call_send(struct call *call, struct slice message, struct error *err)
{
    /* A server's stream may last for hours, and is done with its request by now. */
    call_drop_request(call);
    return send_frame(call, FRAME_MESSAGE, message) < 0 ? client_left(err) : 0;
}

int call_wait(struct call *call, int fd, short events, struct error *err)
{
    struct pollfd fds[] = {{call->exchange->stream->fd, POLLRDHUP}, {fd, events}};
    int64_t keepalive_at = call->last_sent + call->keepalive_ms;

    int ready =
        poll(fds, ARRAY_SIZE(fds), deadline_poll_timeout(MIN(call->deadline, keepalive_at)));
    if (ready < 0 && errno != EINTR)
        return fail_errno(err, "poll");
    if (fds[0].revents)
        return client_left(err);
    if (clock_now_ms() >= call->deadline)
        return fail(err, -ETIMEDOUT, "the deadline was exceeded");
    if (ready <= 0)
        call->last_sent = clock_now_ms();
    return ready > 0;
}

static int send_reply_part(struct call *call, struct error *err)
{
    if ((call->exchange->progress == RESPONSE_NONE &&
         http_start(call->exchange, 200, UNARY_TYPE, HTTP_CHUNKED) < 0) ||
        http_write(call->exchange, buffer_slice(&call->reply)) < 0)
        return client_left(err);
    buffer_clear(&call->reply);
    return 0;
}

int call_flush(struct call *call, struct error *err)
{
    return call->reply.len < REPLY_FLUSH_AT ? 0 : send_reply_part(call, err);
}

int call_account(const struct call *call, struct account *ret_account, struct error *err)
{
    struct slice header = http_header(call->exchange, "Authorization"), name = {0};
    _auto_buffer_ struct buffer decoded = BUFFER(KIB);
    char text[ACCOUNT_NAME_SIZE];

    bool valid = !slice_take_prefix(&header, "Basic ") || base64_decode(&decoded, header);
    struct slice credentials = buffer_slice(&decoded);
    slice_take_field(&credentials, ':', &name);
    if (!valid || !slice_copy(name, text, sizeof text))
        return fail(err, -EKEYREJECTED, "invalid username in the Authorization header");
    return sandbox_account(text, ret_account, err);
}

static int read_headers(struct call *call, struct error *err)
{
    struct slice timeout = http_header(call->exchange, "Connect-Timeout-Ms");
    struct slice type = http_header(call->exchange, "Content-Type");
    const char *wanted = call->is_stream ? STREAM_TYPE : UNARY_TYPE;
    int64_t timeout_ms = 0, keepalive_s = KEEPALIVE_DEFAULT_S;

    if (!http_method_is(call->exchange, "POST") || !slice_starts_with(type, wanted))
        return fail(err, -ENOSYS, "this call takes a POST of %s", wanted);
    if (timeout.ptr && !slice_to_int(timeout, 0, INT64_MAX, &timeout_ms))
        return fail(err, -EINVAL, "Connect-Timeout-Ms must be a whole number");
    if (timeout_ms > 0)
        call->deadline = deadline_in(timeout_ms);

    slice_to_int(http_header(call->exchange, "Keepalive-Ping-Interval"), 1, INT32_MAX,
                 &keepalive_s);
    call->keepalive_ms = keepalive_s * 1000;
    return 0;
}

static int run(const struct rpc *rpc, struct call *call, struct error *err)
{
    int r = read_headers(call, err);
    if (r < 0)
        return r;

    r = rpc->is_stream ? receive_frame(call, deadline_in(HTTP_BODY_TIMEOUT_MS), err)
                       : receive_body(call, err);
    if (r <= 0)
        return r < 0 ? r : fail(err, -EINVAL, "the request holds no message");

    r = rpc->run(call, err);
    if (r >= 0 && call->reply.overflowed)
        return fail(err, -ENOBUFS, "the reply is over the limit of %zu bytes", REPLY_MAX);
    return r;
}

static void describe_failure(struct call *call, int code, const struct error *err)
{
    buffer_clear(&call->reply);
    buffer_printf(&call->reply,
                  "%s{\"code\":\"%s\",\"message\":", call->is_stream ? "{\"error\":" : "",
                  code_of(code).name);
    http_format_json_string(&call->reply, slice_of(err->message));
    buffer_printf(&call->reply, "}%s", call->is_stream ? "}" : "");
}

static void conclude(struct call *call, int result, struct error *err)
{
    bool started = call->exchange->progress != RESPONSE_NONE;

    if (result < 0)
        describe_failure(call, result, err);
    struct slice reply = call->reply.len > 0 ? buffer_slice(&call->reply) : SLICE("{}");

    if (call->is_stream)
        send_frame(call, FRAME_END, reply);
    else if (!started)
        http_respond(call->exchange, result < 0 ? code_of(result).status : 200, UNARY_TYPE, reply);
    else if (result < 0 || send_reply_part(call, err) < 0)
        http_abort(call->exchange);
}

bool rpc_serve(const struct rpc *table, struct http_exchange *exchange)
{
    const struct rpc *rpc = table;
    struct error err;

    while (rpc->path && !slice_is(exchange->request.head.path, rpc->path))
        rpc++;
    if (!rpc->path)
        return false;

    struct call call = {
        .exchange = exchange,
        .reply = BUFFER(REPLY_MAX),
        .deadline = NO_DEADLINE,
        .is_stream = rpc->is_stream,
        .last_sent = clock_now_ms(),
        .decoder.message = BUFFER(MESSAGE_MAX),
    };
    int r = run(rpc, &call, &err);
    call_drop_request(&call);
    conclude(&call, r, &err);
    buffer_free(&call.reply);
    return true;
}
