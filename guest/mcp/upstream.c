#include "mcp/upstream.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/thread.h"
#include "formats/mcp_message.h"
#include "mcp/program.h"

#define RESTART_MS 60000
#define SEND_MS (10 * 60 * 1000)
#define GLANCE_MS 250 /* how often a waiting call looks whether its caller has left */
#define PROGRESS_QUEUE_MAX 1024
#define READ_SIZE (64 * KIB)

/* Clients choose ids and progress tokens that collide, so the server sees `id` for both. */
struct call {
    json_int_t id;
    json_t *inbox; /* notifications of progress, and then the response */
    struct error failure;
    pthread_cond_t changed;
    LIST_ENTRY(call) link;
};

struct upstream {
    const struct mcp_recipe *recipe;
    json_t *capabilities; /* from the first handshake */

    pthread_mutex_t start_lock; /* held from a start to the end of its handshake */
    bool is_greeted;
    pid_t pid;
    int output;

    pthread_mutex_t input_lock;
    int input;

    pthread_mutex_t lock; /* of the rest, and of the calls */
    bool is_running;
    json_int_t last_id;
    LIST_HEAD(, call) calls;
};

/* Takes over `message`. */
static int send_message(struct upstream *upstream, json_t *message)
{
    _auto_json_ json_t *owned = message;
    _auto_free_ char *text = json_to_text(owned);
    int64_t deadline = deadline_in(SEND_MS);

    WITH_LOCK(&upstream->input_lock);
    return fd_write_all(upstream->input, slice_of(text), deadline)
               ?: fd_write_all(upstream->input, SLICE("\n"), deadline);
}

static void deliver(struct upstream *upstream, const json_t *id, json_t *message, size_t queue_max)
{
    struct call *call;

    WITH_LOCK(&upstream->lock);
    LIST_FOREACH (call, &upstream->calls, link)
        if (call->id == json_integer_value(id) && json_array_size(call->inbox) < queue_max) {
            json_array_append(call->inbox, message);
            pthread_cond_signal(&call->changed);
        }
}

static void fail_calls(struct upstream *upstream, const struct error *cause, bool has_ended)
{
    struct call *call;

    WITH_LOCK(&upstream->lock);
    upstream->is_running = !has_ended;
    LIST_FOREACH (call, &upstream->calls, link) {
        call->failure = *cause;
        pthread_cond_signal(&call->changed);
    }
}

static void take_line(struct upstream *upstream, struct slice line)
{
    _auto_json_ json_t *object = NULL;
    struct mcp_message message = {0};
    struct error err;

    if (json_parse(line, &object, &err) < 0) {
        /* Many servers print a banner. But this may be an answer, which someone waits for. */
        fail_context(&err, "it sent a message that cannot be read");
        if (memmem(line.ptr, line.len, "\"jsonrpc\"", strlen("\"jsonrpc\"")))
            fail_calls(upstream, &err, false);
        return;
    }
    if (mcp_message_read(object, &message, &err) < 0)
        return;

    if (!*message.method)
        deliver(upstream, json_field(object, "id"), object, SIZE_MAX);
    else if (strcmp(message.method, "notifications/progress") == 0)
        deliver(upstream, json_field(message.params, "progressToken"), object, PROGRESS_QUEUE_MAX);
    else if (message.id && strcmp(message.method, "ping") == 0)
        send_message(upstream, rpc_result(message.id, json_object()));
    else if (message.id)
        send_message(upstream, rpc_failure(message.id, RPC_METHOD_NOT_FOUND,
                                           "the gateway passes no requests on to its clients"));
}

static int read_lines(struct upstream *upstream, struct error *err)
{
    _auto_buffer_ struct buffer begun = BUFFER(MESSAGE_MAX);
    char bytes[READ_SIZE];

    for (ssize_t count; (count = read(upstream->output, bytes, sizeof bytes)) > 0;) {
        struct slice rest = {bytes, (size_t)count}, line;

        while (slice_take_until(&rest, '\n', &line) && buffer_append(&begun, line)) {
            take_line(upstream, buffer_slice(&begun));
            buffer_free(&begun);
        }
        if (begun.overflowed || !buffer_append(&begun, rest))
            return fail(err, -EFBIG, "it sent a message of more than %zu MiB", MESSAGE_MAX / MIB);
    }
    return fail(err, -EPIPE, "it ended before it answered");
}

static void close_input(struct upstream *upstream)
{
    WITH_LOCK(&upstream->input_lock);
    close_fd(&upstream->input);
}

static void *listen_to(void *argument)
{
    struct upstream *upstream = argument;
    struct error cause;

    read_lines(upstream, &cause);
    program_end(upstream->pid);
    close_fd(&upstream->output);
    close_input(upstream);
    fail_calls(upstream, &cause, true);
    return NULL;
}

static void enlist(struct upstream *upstream, struct call *call)
{
    WITH_LOCK(&upstream->lock);
    call->id = ++upstream->last_id;
    if (!upstream->is_running)
        fail(&call->failure, -EPIPE, "it ended before it answered");
    LIST_INSERT_HEAD(&upstream->calls, call, link);
}

static void delist(struct upstream *upstream, struct call *call)
{
    WITH_LOCK(&upstream->lock);
    LIST_REMOVE(call, link);
    json_decref(call->inbox);
}

/* 0 if nothing has come for a moment. */
static int receive(struct upstream *upstream, struct call *call, json_t **ret_message,
                   struct error *err)
{
    WITH_LOCK(&upstream->lock);
    if (json_array_size(call->inbox) == 0 && !call->failure.code)
        condition_wait(&call->changed, &upstream->lock, deadline_in(GLANCE_MS));
    if (json_array_size(call->inbox) == 0)
        return (*err = call->failure).code;

    *ret_message = json_incref(json_array_get(call->inbox, 0));
    json_array_remove(call->inbox, 0);
    return 1;
}

static int await(struct upstream *upstream, struct call *call, json_t *token, struct caller *caller,
                 int64_t deadline, json_t **ret_response, struct error *err)
{
    while (clock_now_ms() < deadline) {
        _auto_json_ json_t *message = NULL;

        if (receive(upstream, call, &message, err) < 0)
            return err->code;
        if (json_field(message, "result") || json_field(message, "error")) {
            *ret_response = take_ptr(&message);
            return 0;
        }
        if (message && token && caller) {
            json_object_set(json_field(message, "params"), "progressToken", token);
            caller->notify(caller, message);
        }
        if (caller && caller->has_left(caller)) {
            send_message(upstream,
                         json_pack("{s:s, s:s, s:{s:I}}", "jsonrpc", "2.0", "method",
                                   "notifications/cancelled", "params", "requestId", call->id));
            return fail(err, -ECANCELED, "the request was cancelled");
        }
    }
    return fail(err, -ETIMEDOUT, "it did not answer in time");
}

static int perform(struct upstream *upstream, const char *method, const json_t *params,
                   struct caller *caller, int64_t deadline, json_t **ret_response,
                   struct error *err)
{
    struct call call = {.inbox = json_array(), .changed = PTHREAD_COND_INITIALIZER};
    json_t *token = json_field(json_field(params, "_meta"), "progressToken");
    json_t *sent = json_deep_copy(params) ?: json_object();

    enlist(upstream, &call);
    if (token)
        json_object_set_new(json_field(sent, "_meta"), "progressToken", json_integer(call.id));
    int r = send_message(upstream, json_pack("{s:s, s:I, s:s, s:o}", "jsonrpc", "2.0", "id",
                                             call.id, "method", method, "params", sent));
    /* Any other failure means that it has ended, which its listener reports. */
    r = r == -ETIMEDOUT ? fail(err, r, "it does not read its input")
                        : await(upstream, &call, token, caller, deadline, ret_response, err);
    delist(upstream, &call);
    return r;
}

static int greet(struct upstream *upstream, int64_t deadline, struct error *err)
{
    _auto_json_ json_t *response = NULL;
    _auto_json_ json_t *params =
        json_pack("{s:s, s:{}, s:{s:s, s:s}}", "protocolVersion", NEWEST_REVISION, "capabilities",
                  "clientInfo", "name", MCP_GATEWAY_NAME, "version", AREIA_VERSION);

    if (perform(upstream, "initialize", params, NULL, deadline, &response, err) < 0)
        return err->code;
    if (!json_field(response, "result"))
        return fail(err, -EPROTO, "it refused the handshake: %.*s",
                    SLICE_ARG(json_slice(json_field(json_field(response, "error"), "message"))));

    if (!upstream->capabilities)
        upstream->capabilities =
            json_deep_copy(json_field(json_field(response, "result"), "capabilities"))
                ?: json_object();
    send_message(upstream,
                 json_pack("{s:s, s:s}", "jsonrpc", "2.0", "method", "notifications/initialized"));
    upstream->is_greeted = true;
    return 0;
}

static void set_input(struct upstream *upstream, int fd)
{
    WITH_LOCK(&upstream->input_lock);
    upstream->input = fd;
}

static int start_unless_running(struct upstream *upstream, struct error *err)
{
    int input = -1;

    WITH_LOCK(&upstream->lock);
    if (upstream->is_running)
        return 0;
    if (program_start(upstream->recipe, &upstream->pid, &input, &upstream->output, err) < 0)
        return err->code;
    set_input(upstream, input);

    int r = thread_start(listen_to, upstream, NULL);
    if (r < 0) {
        program_end(upstream->pid);
        close_fd(&upstream->output);
        close_input(upstream);
        return fail_code(err, r, "start a thread");
    }
    upstream->is_running = true;
    upstream->is_greeted = false;
    return 0;
}

static int make_ready(struct upstream *upstream, int64_t deadline, struct error *err)
{
    WITH_LOCK(&upstream->start_lock);
    if (start_unless_running(upstream, err) < 0)
        return err->code;
    return upstream->is_greeted ? 0 : greet(upstream, deadline, err);
}

int upstream_open(const struct mcp_recipe *recipe, int64_t deadline, struct upstream **ret_upstream,
                  struct error *err)
{
    /* Never freed: after a failure its listener may still run, and the gateway exits. */
    struct upstream *upstream = xcalloc(1, sizeof *upstream);

    *upstream = (struct upstream){
        .recipe = recipe,
        .start_lock = PTHREAD_MUTEX_INITIALIZER,
        .input_lock = PTHREAD_MUTEX_INITIALIZER,
        .lock = PTHREAD_MUTEX_INITIALIZER,
    };
    if (make_ready(upstream, deadline, err) < 0)
        return fail_context(err, "runCmd");
    *ret_upstream = upstream;
    return 0;
}

const char *upstream_name(const struct upstream *upstream)
{
    return basename(upstream->recipe->name);
}

bool upstream_offers(const struct upstream *upstream, const char *capability)
{
    return json_field(upstream->capabilities, capability);
}

int upstream_call(struct upstream *upstream, const char *method, const json_t *params,
                  struct caller *caller, json_t **ret_response, struct error *err)
{
    if (make_ready(upstream, deadline_in(RESTART_MS), err) < 0 ||
        perform(upstream, method, params, caller, NO_DEADLINE, ret_response, err) < 0)
        return program_explain(upstream->recipe, err);
    return 0;
}
