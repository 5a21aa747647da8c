#include "model/attempt.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/log.h"
#include "model/refusal.h"
#include "model/sse.h"

/* The limit of a request that sets none: if the model's own is unknown, and at most. */
#define OUTPUT_TOKENS_USUAL 8192
#define OUTPUT_TOKENS_UNASKED_MAX 32768
/* With credits for less, a reply is not worth its prompt. */
#define OUTPUT_TOKENS_LEAST 16
/* Each note of progress is a write, for which new calls may have to wait. */
#define FIRST_PROGRESS_MS 1000
#define PROGRESS_INTERVAL_MS 5000

struct run {
    struct attempt *attempt;
    struct reservation reservation;
    int64_t max_tokens;
    struct sse_reader events;
    struct buffer whole; /* the reply of a server that does not stream */
    struct answer answer;
    bool is_cancelled;
    int64_t progress_due;
    size_t progress_bytes;
};

static void run_free(struct run *run)
{
    sse_reader_free(&run->events);
    buffer_free(&run->whole);
    answer_free(&run->answer);
}

static int64_t wanted_output_tokens(const struct chat *chat, const struct model *model)
{
    if (chat->max_tokens > 0)
        return MIN(chat->max_tokens, model->max_output ?: CHAT_TOKENS_MAX);
    return MIN(model->max_output ?: OUTPUT_TOKENS_USUAL, OUTPUT_TOKENS_UNASKED_MAX);
}

/* Sets the run's `max_tokens` to what the reservation pays for. */
static int reserve(struct run *run, struct error *err)
{
    const struct attempt *attempt = run->attempt;
    const struct model_request *request = attempt->request;
    const struct model *model = attempt->model;
    struct payer payer = payer_of(request->team_id, request->key_id, request->task_id);
    int64_t input = chat_input_bound(attempt->chat);
    int64_t output = wanted_output_tokens(attempt->chat, model);

    int64_t prompt = model_cost(model, &(struct model_usage){input, 0});
    int64_t least =
        model_cost(model, &(struct model_usage){input, MIN(output, OUTPUT_TOKENS_LEAST)});
    int64_t most = model_cost(model, &(struct model_usage){input, output});
    if (ledger_reserve(attempt->ledger, &payer, model->name, least, most, &run->reservation, err) <
        0)
        return err->code;

    int64_t left = run->reservation.amount - prompt;
    run->max_tokens = MIN(output, amount_buys(left, model->output_price, PRICED_TOKENS));
    return 0;
}

/* What the provider has said, with estimates for the rest. */
static struct model_usage usage_so_far(const struct run *run)
{
    struct model_usage usage = run->answer.usage;

    usage.is_estimate = usage.input_tokens == 0 || !run->answer.is_usage_final;
    if (usage.input_tokens == 0)
        usage.input_tokens = chat_input_estimate(run->attempt->chat);
    if (!run->answer.is_usage_final)
        usage.output_tokens =
            MAX(usage.output_tokens, MIN(tokens_estimate(run->answer.bytes), run->max_tokens));
    return usage;
}

static struct ledger_usage bill(const struct run *run, const struct model_usage *usage)
{
    return (struct ledger_usage){model_cost(run->attempt->model, usage), usage->input_tokens,
                                 usage->output_tokens};
}

static void deliver(const json_t *delta, void *context)
{
    struct run *run = context;
    struct attempt *attempt = run->attempt;
    const struct model_request *request = attempt->request;

    attempt->has_delivered = true;
    if (!run->is_cancelled)
        run->is_cancelled = !request->on_delta(delta, &attempt->reply->choice, request->context);
}

static int decode(struct provider_call *call, struct slice data, struct error *err)
{
    struct run *run = call->context;
    _auto_json_ json_t *event = NULL;

    if (slice_is(slice_trim(data), "[DONE]")) {
        run->answer.finish_reason = run->answer.finish_reason ?: "stop";
        return 0;
    }
    if (json_parse_object(data, &event, err) < 0)
        return fail(err, -EREMOTEIO, "provider '%s' sent something other than a JSON object",
                    call->provider->name);
    if (json_field(event, "error")) {
        run->answer.finish_reason = NULL;
        return refusal_of_event(call, json_field(event, "error"), err);
    }
    call->provider->adapter->decode(&run->answer, event);
    return 0;
}

static int fail_too_large(const struct provider_call *call, struct error *err)
{
    return fail(err, -EREMOTEIO, "provider '%s' sent more than %zu MiB or %d tool calls",
                call->provider->name, ANSWER_BYTES_MAX / MIB, ANSWER_CALLS_MAX);
}

static int receive(struct provider_call *call, struct slice piece, struct error *err)
{
    struct run *run = call->context;
    struct slice data;
    int r = 0;

    if (!call->is_event_stream)
        return buffer_append(&run->whole, piece) ? 0 : fail_too_large(call, err);
    while (!run->answer.is_too_large && (r = sse_next(&run->events, &piece, &data)) > 0)
        if (decode(call, data, err) < 0)
            return err->code;
    return r < 0 || run->answer.is_too_large ? fail_too_large(call, err) : 0;
}

/* Tells the ledger what to charge if we crash: only what the caller has had. */
static void note_progress(struct run *run)
{
    struct model_usage usage = usage_so_far(run);
    struct ledger_usage billed = bill(run, &usage);
    struct error err;

    run->progress_due = deadline_in(PROGRESS_INTERVAL_MS);
    run->progress_bytes = run->answer.bytes;
    if (ledger_progress(run->attempt->ledger, &run->reservation, &billed, &err) < 0)
        log_warning("note a model's progress: %s", err.message);
}

static int tick(struct provider_call *call, struct error *err)
{
    struct run *run = call->context;
    const struct model_request *request = run->attempt->request;

    if (run->is_cancelled || (request->is_cancelled && request->is_cancelled(request->context)))
        return fail(err, -ECANCELED, "the call was cancelled");
    if (run->attempt->has_delivered && run->answer.bytes > run->progress_bytes &&
        clock_now_ms() >= run->progress_due)
        note_progress(run);
    return 0;
}

static int converse(struct run *run, struct provider_call *call, struct error *err)
{
    const struct attempt *attempt = run->attempt;
    const struct model_request *request = attempt->request;
    const struct provider *provider = call->provider;
    _auto_json_ json_t *body =
        provider->adapter->encode(attempt->chat, attempt->model, provider->url, run->max_tokens);
    _auto_free_ char *text = json_to_text(body);

    if (request->on_send)
        request->on_send(body, &attempt->reply->choice, request->context);
    call->body = slice_of(text);
    int r = provider_perform(attempt->pool, call, err);
    if (r >= 0 && run->whole.len > 0)
        r = decode(call, buffer_slice(&run->whole), err);

    if (run->answer.is_too_large)
        return fail_too_large(call, err);
    /* After the finish, a broken connection can only have cost us the usage. */
    if (run->answer.finish_reason && r != -ECANCELED)
        return 0;
    call->is_transient |= r >= 0;
    return r < 0 ? r
                 : fail(err, -EREMOTEIO, "provider '%s' broke off before the end of its reply",
                        provider->name);
}

/* A failure here leaves the reservation for ledger_recover(), and the reply stands. */
static void settle(struct run *run, bool is_owed)
{
    struct model_reply *reply = run->attempt->reply;
    struct error err;

    reply->usage = is_owed ? usage_so_far(run) : (struct model_usage){0};
    struct ledger_usage billed = bill(run, &reply->usage);
    if (ledger_settle(run->attempt->ledger, &run->reservation, is_owed ? &billed : NULL,
                      &reply->cost, &err) < 0)
        log_error("charge for a call of %s: %s", reply->choice.name, err.message);
}

int attempt_run(struct attempt *attempt, const struct provider *provider, struct error *err)
{
    _cleanup_(run_free) struct run run = {
        .attempt = attempt,
        .events = SSE_READER(SSE_EVENT_MAX),
        .whole = BUFFER(ANSWER_BYTES_MAX),
        .answer = ANSWER_EMPTY,
        .progress_due = deadline_in(FIRST_PROGRESS_MS),
    };
    _auto_free_ char *path = provider->adapter->chat_path(attempt->model);
    struct provider_call call = {provider, path, .receive = receive, .tick = tick, .context = &run};

    run.answer.emit = attempt->request->on_delta ? deliver : NULL;
    run.answer.context = &run;
    if (reserve(&run, err) < 0)
        return err->code;

    int r = converse(&run, &call, err);
    if (r >= 0) {
        attempt->reply->message = answer_conclude(&run.answer);
        attempt->reply->finish_reason = run.answer.finish_reason;
    }
    settle(&run, r >= 0 || attempt->has_delivered || (r == -ECANCELED && call.was_sent));
    attempt->is_transient = call.is_transient;
    attempt->is_personal = call.is_personal;
    attempt->retry_after_ms = call.retry_after_ms;
    return r;
}
