#include "daemon/interpreter/interpreter.h"

#include <errno.h>
#include <fcntl.h>

#include "base/clock.h"
#include "base/json.h"
#include "daemon/interpreter/execution.h"
#include "daemon/interpreter/idle.h"
#include "http/url.h"

#define BODY_MAX (16 * MIB)
/* The body, the parser's copy, the string, and the line for the kernel. */
#define COPIES_OF_BODY 4

struct request {
    struct http_exchange *exchange;
    struct slice context_id; /* from the path */
    json_t *body;
};

int interpreter_start(int warm_kernel_fd, struct error *err)
{
    if (fcntl(warm_kernel_fd, F_SETFD, FD_CLOEXEC) == 0)
        kernel_offer_warm(warm_kernel_fd);
    return idle_start(err);
}

/* Takes over `value`. */
static int respond_json(const struct request *request, json_t *value)
{
    _auto_free_ char *text = json_to_text(value);

    json_decref(value);
    http_respond(request->exchange, 200, "application/json", slice_of(text));
    return 0;
}

static int respond_ok(const struct request *request, struct error *err)
{
    (void)err;
    return respond_json(request, json_string("OK"));
}

static int join_chosen_context(const json_t *body, struct turn *turn, struct error *err)
{
    const char *id = NULL, *name = NULL;
    const struct language *language;

    if (json_read_text(body, "context_id", &id, err) < 0 ||
        json_read_text(body, "language", &name, err) < 0)
        return err->code;
    if (id && name)
        return fail(err, -EINVAL, "Only one of context_id or language can be provided");
    if (id)
        return context_join(slice_of(id), turn, err);
    int r = language_find(name, &language, err);
    return r < 0 ? r : context_join_default(language, turn, err);
}

static int execute(const struct request *request, struct error *err)
{
    _auto_environment_ struct environment variables = {};
    _auto_turn_ struct turn turn = TURN(request->exchange->stream->fd);
    const char *code = NULL;

    if (json_require(request->body, "code", err) < 0 ||
        json_read_text(request->body, "code", &code, err) < 0 ||
        environment_merge_json(&variables, json_field(request->body, "env_vars"), err) < 0 ||
        join_chosen_context(request->body, &turn, err) < 0)
        return err->code;

    struct reply reply = reply_open(request->exchange);
    execute_cell(&turn, &(struct cell){slice_of(code), variables}, &reply);
    turn_leave(&turn); /* a slow reader of the last lines holds up no other cell */
    reply_close(&reply);
    return 0;
}

static int list_contexts(const struct request *request, struct error *err)
{
    (void)err;
    return respond_json(request, context_list());
}

static int create_context(const struct request *request, struct error *err)
{
    _auto_turn_ struct turn turn = TURN(request->exchange->stream->fd);
    const char *name = NULL, *cwd = NULL;
    const struct language *language;

    if (json_read_text(request->body, "language", &name, err) < 0 ||
        json_read_text(request->body, "cwd", &cwd, err) < 0 ||
        language_find(name, &language, err) < 0 || context_join_new(language, cwd, &turn, err) < 0)
        return err->code;

    turn_has_come(&turn); /* it is the first in a new queue */
    if (ensure_kernel(&turn, NULL, err) < 0) {
        context_remove(&turn);
        return -EIO;
    }
    return respond_json(request, context_to_json(turn.context));
}

static int restart_context(const struct request *request, struct error *err)
{
    _auto_turn_ struct turn turn = TURN(request->exchange->stream->fd);

    if (context_join(request->context_id, &turn, err) < 0)
        return err->code;
    turn_seize(&turn, "The context was restarted");
    kernel_free(&turn.context->kernel);
    turn.context->unreported.code = 0;
    /* Whoever has cancelled this turn restarts or removes the context again. */
    if (ensure_kernel(&turn, NULL, err) < 0 && err->code != -ECANCELED)
        return -EIO;
    return respond_ok(request, err);
}

static int remove_context(const struct request *request, struct error *err)
{
    _auto_turn_ struct turn turn = TURN(request->exchange->stream->fd);

    if (context_join(request->context_id, &turn, err) < 0)
        return err->code;
    turn_seize(&turn, "The context was removed");
    context_remove(&turn);
    return respond_ok(request, err);
}

static const struct route {
    const char *method, *path;
    int (*handle)(const struct request *request, struct error *err);
} routes[] = {
    {"POST", "/execute", execute},
    {"GET", "/contexts", list_contexts},
    {"POST", "/contexts", create_context},
    {"POST", "/contexts/*/restart", restart_context},
    {"DELETE", "/contexts/*", remove_context},
    {"GET", "/health", respond_ok},
};

static int read_body(struct http_exchange *exchange, struct claim *claim, json_t **ret_body,
                     struct error *err)
{
    _auto_buffer_ struct buffer text = BUFFER(BODY_MAX);
    int64_t deadline = deadline_in(HTTP_BODY_TIMEOUT_MS);
    struct slice piece;
    int r;

    while ((r = http_read(exchange, &piece, err)) > 0) {
        if (clock_now_ms() > deadline)
            return fail(err, -ETIMEDOUT, "the request took too long to arrive");
        if (!buffer_append(&text, piece))
            return fail(err, -EFBIG, "the request is larger than %zu MiB", BODY_MAX / MIB);
        if (!claim_resize(claim, COPIES_OF_BODY * text.len))
            return fail(err, -EMFILE, "too many large cells are under way; try again after one");
    }
    return r < 0 ? r : json_parse_object(buffer_slice(&text), ret_body, err);
}

static int dispatch(struct http_exchange *exchange, struct error *err)
{
    _auto_claim_ struct claim claim = {};
    _auto_json_ json_t *body = NULL;
    struct slice id = {};

    for (const struct route *route = routes; route < routes + ARRAY_SIZE(routes); route++) {
        if (!http_method_is(exchange, route->method) ||
            !url_path_match(exchange->request.head.path, route->path, &id, 1))
            continue;
        int r = read_body(exchange, &claim, &body, err);
        return r < 0 ? r : route->handle(&(struct request){exchange, id, body}, err);
    }
    return fail(err, -ENOENT, "the interpreter has no such route");
}

static int status_of(int code)
{
    switch (code) {
    case -EINVAL:
    case -EBADMSG:
        return 400;
    case -ENOENT:
        return 404;
    case -ETIMEDOUT:
        return 408;
    case -EFBIG:
        return 413;
    case -EMFILE:
        return 429;
    default:
        return 500;
    }
}

void interpreter_serve(struct http_exchange *exchange)
{
    struct error err;

    int r = dispatch(exchange, &err);
    if (r < 0)
        http_respond(exchange, status_of(r), "text/plain; charset=utf-8", slice_of(err.message));
}
