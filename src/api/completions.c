#include "api/completions.h"

#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "http/events.h"
#include "model/chat.h"
#include "model/model.h"

/* Room for a few images. Requests stay in memory while they run, so their sum has a limit too. */
#define REQUEST_MAX (20 * MIB)
#define REQUESTS_IN_ALL_MAX (256 * MIB)
/* Others' large requests never keep out one of this size. */
#define SMALL_REQUEST_MAX (256 * KIB)
#define ESCALATION_MAX 100
#define ID_PREFIX "chatcmpl-"

static struct commons large_requests = COMMONS(REQUESTS_IN_ALL_MAX);

struct completion {
    struct http_exchange *exchange;
    json_t *body;
    struct portion bytes; /* of a large body */
    char id[sizeof ID_PREFIX + 24];
    int64_t created_unix_s;
    bool streams, reports_usage;
    struct model_reply reply;
};

static void completion_free(struct completion *completion)
{
    portion_release(&completion->bytes);
    json_decref(completion->body);
    model_reply_free(&completion->reply);
}

static int read_body(struct completion *completion, const char *team_id, struct error *err)
{
    _auto_buffer_ struct buffer text = BUFFER(REQUEST_MAX);
    struct http_exchange *exchange = completion->exchange;
    int64_t deadline = deadline_in(HTTP_BODY_TIMEOUT_MS);
    struct slice piece;

    int r = http_continue(exchange, err);
    while (r >= 0 && (r = http_message_read(&exchange->request, &piece, deadline, err)) > 0) {
        if (!buffer_append(&text, piece))
            return fail(err, -EFBIG, "the request is above %zu MiB", REQUEST_MAX / MIB);
        if (text.len > SMALL_REQUEST_MAX &&
            !portion_take(&completion->bytes, team_id, text.len - completion->bytes.amount)) {
            api_advise_retry(exchange, 503);
            return fail(err, -EBUSY, "too many large requests are under way");
        }
    }
    if (r < 0)
        return fail(err, -EINVAL, "the body could not be read");
    return json_parse_request(buffer_slice(&text), &completion->body, err);
}

static int read_options(struct completion *completion, struct model_wish *wish, struct error *err)
{
    struct slice steps = http_header(completion->exchange, "X-Areia-Escalation");
    const json_t *body = completion->body;
    int64_t escalation = 0;

    if (json_require(body, "model", err) < 0 ||
        json_read_text(body, "model", &wish->name, err) < 0 ||
        json_read_bool(body, "stream", &completion->streams, err) < 0 ||
        json_read_bool(json_field(body, "stream_options"), "include_usage",
                       &completion->reports_usage, err) < 0)
        return err->code;
    if (steps.ptr && !slice_to_int(steps, 0, ESCALATION_MAX, &escalation))
        return fail(err, -EINVAL, "X-Areia-Escalation is a number from 0 to %d", ESCALATION_MAX);
    wish->escalation = (int)escalation;
    return 0;
}

/* `choice` may be NULL, and is taken over. */
static json_t *envelope(const struct completion *completion, json_t *choice)
{
    json_t *choices = json_array();

    json_array_append_new(choices, choice);
    return json_pack("{ss ss sI ss so}", "id", completion->id, "object",
                     completion->streams ? "chat.completion.chunk" : "chat.completion", "created",
                     (json_int_t)completion->created_unix_s, "model", completion->reply.choice.name,
                     "choices", choices);
}

/* Takes over `value`. */
static bool send_event(struct http_exchange *exchange, json_t *value)
{
    _auto_free_ char *text = json_to_text(value);

    json_decref(value);
    return http_event(exchange, NULL, -1, slice_of(text)) >= 0;
}

/* Takes over `value`. */
static void send_json(struct http_exchange *exchange, int status, json_t *value)
{
    _auto_free_ char *text = json_to_text(value);

    json_decref(value);
    http_respond(exchange, status, "application/json", slice_of(text));
}

/* The response begins with the first delta, so that an earlier failure has a status of its own. */
static bool send_delta(const json_t *delta, const struct model_choice *choice, void *context)
{
    struct completion *completion = context;
    json_t *shown = json_copy((json_t *)delta);

    if (completion->exchange->progress == RESPONSE_NONE) {
        http_add_header(completion->exchange, "X-Areia-Model", "%s", choice->name);
        (void)http_events_start(completion->exchange);
        json_object_set_new(shown, "role", json_string("assistant"));
    }
    return send_event(
        completion->exchange,
        envelope(completion, json_pack("{si so sn}", "index", 0, "delta", shown, "finish_reason")));
}

static bool is_abandoned(void *context)
{
    const struct completion *completion = context;

    return http_client_gone(completion->exchange);
}

static json_t *describe_usage(const struct model_usage *usage)
{
    return json_pack("{sI sI sI s{sI} s{sI}}", "prompt_tokens", (json_int_t)usage->input_tokens,
                     "completion_tokens", (json_int_t)usage->output_tokens, "total_tokens",
                     (json_int_t)usage->input_tokens + usage->output_tokens,
                     "prompt_tokens_details", "cached_tokens", (json_int_t)usage->cached_tokens,
                     "completion_tokens_details", "reasoning_tokens",
                     (json_int_t)usage->reasoning_tokens);
}

/* The envelope that ends the reply. Takes over `value`, which it holds as `key`. */
static json_t *conclusion(const struct completion *completion, const char *key, json_t *value)
{
    const struct model_reply *reply = &completion->reply;
    json_t *last = envelope(completion, json_pack("{si so ss}", "index", 0, key, value,
                                                  "finish_reason", reply->finish_reason));

    json_object_set_new(
        last, "areia",
        json_pack("{so so sb}", "reason", json_from_bytes(slice_of(reply->choice.reason)), "cost",
                  amount_to_json(reply->cost), "usage_is_estimate", reply->usage.is_estimate));
    return last;
}

static void finish_stream(struct completion *completion)
{
    _auto_json_ json_t *empty = json_pack("{ss}", "content", "");

    if (completion->exchange->progress == RESPONSE_NONE)
        send_delta(empty, &completion->reply.choice, completion);
    send_event(completion->exchange, conclusion(completion, "delta", json_object()));
    if (completion->reports_usage) {
        json_t *chunk = envelope(completion, NULL);
        json_object_set_new(chunk, "usage", describe_usage(&completion->reply.usage));
        send_event(completion->exchange, chunk);
    }
    (void)http_event(completion->exchange, NULL, -1, SLICE("[DONE]"));
}

static void respond_whole(const struct completion *completion)
{
    json_t *whole = conclusion(completion, "message", json_incref(completion->reply.message));

    json_object_set_new(whole, "usage", describe_usage(&completion->reply.usage));
    http_add_header(completion->exchange, "X-Areia-Model", "%s", completion->reply.choice.name);
    send_json(completion->exchange, 200, whole);
}

int completions_serve(const struct model_caller *caller, struct error *err)
{
    const struct payer *payer = &caller->grant.payer;
    _cleanup_(completion_free) struct completion completion = {.exchange = caller->exchange,
                                                               .bytes.commons = &large_requests,
                                                               .id = ID_PREFIX,
                                                               .created_unix_s =
                                                                   clock_unix_ms() / 1000};
    struct model_request request = {
        .team_id = payer->team_id,
        .key_id = payer->key_id,
        .task_id = payer->task_id,
        .is_offline = caller->is_sandbox,
        .is_cancelled = is_abandoned,
        .context = &completion,
    };

    if (read_body(&completion, payer->team_id, err) < 0 ||
        read_options(&completion, &request.wish, err) < 0)
        return err->code;

    struct slice name = slice_of(request.wish.name);
    if (!grant_covers(&caller->grant,
                      slice_starts_with(name, MODEL_AUTO ":") ? SLICE(MODEL_AUTO) : name))
        return fail(err, -EPERM, "this sandbox may call only these models: %s",
                    caller->grant.models);

    random_text(completion.id + strlen(ID_PREFIX), sizeof completion.id - strlen(ID_PREFIX),
                RANDOM_ALPHANUMERIC);
    request.body = completion.body;
    request.on_delta = completion.streams ? send_delta : NULL;
    int r = model_call(caller->services->models, &request, &completion.reply, err);

    if (r == -EDQUOT && completion.reply.retry_after_s > 0)
        http_add_header(caller->exchange, "Retry-After", "%d", (int)completion.reply.retry_after_s);
    if (r >= 0 && completion.streams)
        finish_stream(&completion);
    else if (r >= 0)
        respond_whole(&completion);
    return r;
}

void completions_respond_failure(struct http_exchange *exchange, const struct error *err)
{
    static const struct {
        int status;
        const char *type, *code;
    } names[] = {
        {400, "invalid_request_error"},
        {401, "invalid_request_error", "invalid_api_key"},
        {402, "insufficient_quota", "insufficient_quota"},
        {403, "invalid_request_error", "permission_denied"},
        {404, "invalid_request_error", "model_not_found"},
        {413, "invalid_request_error", "request_too_large"},
        {429, "rate_limit_error", "rate_limit_exceeded"},
        {0, "server_error"},
    };
    int status = err->code == -EREMOTEIO ? 502 : api_status_of(err->code);
    size_t i = 0;

    if (err->code == -ECANCELED) {
        http_abort(exchange);
        return;
    }
    if (status == 500)
        log_error("%s", err->message);
    while (names[i].status && names[i].status != status)
        i++;

    json_t *failure =
        json_pack("{s{so ss sn ss?}}", "error", "message", json_from_bytes(slice_of(err->message)),
                  "type", names[i].type, "param", "code", names[i].code);
    if (exchange->progress == RESPONSE_NONE)
        send_json(exchange, status, failure);
    else
        send_event(exchange, failure);
}
