/* From a request to a reply: through the plan's models, with more tries of the last one. */
#include "model/model.h"

#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/random.h"
#include "base/thread.h"
#include "model/attempt.h"
#include "model/plan.h"

#define TRIES_MAX 3
#define FIRST_PAUSE_MS 250
/* A provider that asks for a longer pause is not tried again: the caller is told instead. */
#define PAUSE_MAX_MS 5000
#define PAUSE_STEP_MS 100
/* A model that failed goes to the back of every plan for this long. */
#define BENCHED_MS 30000

struct models {
    struct vault *vault;
    const struct ledger *ledger;
    struct connection_pool pool;

    pthread_mutex_t lock;
    json_t *benched; /* by a model's name: a deadline */
};

struct models *models_start(struct vault *vault, const struct ledger *ledger)
{
    struct models *models = xcalloc(1, sizeof *models);

    *models =
        (struct models){vault, ledger, .lock = PTHREAD_MUTEX_INITIALIZER, .benched = json_object()};
    connection_pool_init(&models->pool);
    return models;
}

void model_reply_free(struct model_reply *reply)
{
    json_decref(take_ptr(&reply->message));
}

static void bench(struct models *models, const struct model *model, int64_t duration_ms)
{
    WITH_LOCK(&models->lock);

    json_object_set_new(models->benched, model->name, json_integer(deadline_in(duration_ms)));
}

static bool is_benched(struct models *models, const struct model *model)
{
    WITH_LOCK(&models->lock);

    return json_integer_value(json_field(models->benched, model->name)) > clock_now_ms();
}

/* The models of one request, of which the first `tried` have had their turn. */
struct lineup {
    struct model_plan plan;
    char favourite[MODEL_NAME_SIZE];
    size_t tried;
};

static void lineup_free(struct lineup *lineup)
{
    model_list_free(&lineup->plan.models);
}

static int lineup_make(struct models *models, const struct model_wish *wish,
                       const struct chat *chat, struct lineup *lineup, struct error *err)
{
    if (model_plan_make(vault_store(models->vault), wish, chat, &lineup->plan, err) < 0)
        return err->code;
    memcpy(lineup->favourite, lineup->plan.models.items[0].name, MODEL_NAME_SIZE);
    return 0;
}

/* Takes the first model that is not benched, or failing that the first. */
static const struct model *lineup_next(struct models *models, struct lineup *lineup,
                                       struct model_choice *ret_choice)
{
    struct model *next = &lineup->plan.models.items[lineup->tried];
    size_t left = lineup->plan.models.count - lineup->tried++, skipped = 0;

    while (skipped < left && is_benched(models, &next[skipped]))
        skipped++;
    if (skipped < left) {
        struct model fit = next[skipped];
        memmove(next + 1, next, skipped * sizeof *next);
        *next = fit;
    }

    *ret_choice = (struct model_choice){
        .kind = lineup->plan.kind, .has_tools = next->has_tools, .has_images = next->has_images};
    memcpy(ret_choice->name, next->name, MODEL_NAME_SIZE);
    if (strcmp(next->name, lineup->favourite) == 0)
        (void)snprintf(ret_choice->reason, sizeof ret_choice->reason, "%s", lineup->plan.reason);
    else
        (void)snprintf(ret_choice->reason, sizeof ret_choice->reason, "%s; %s is unavailable",
                       lineup->plan.reason, lineup->favourite);
    return next;
}

int model_choose(struct models *models, const struct model_wish *wish, const json_t *messages,
                 struct model_choice *ret_choice, struct error *err)
{
    _auto_json_ json_t *body = json_pack("{sO*}", "messages", messages);
    _cleanup_(lineup_free) struct lineup lineup = {0};
    struct chat chat = {0};

    if ((messages && chat_parse(body, &chat, err) < 0) ||
        lineup_make(models, wish, &chat, &lineup, err) < 0)
        return err->code;
    lineup_next(models, &lineup, ret_choice);
    return 0;
}

static int pause_for(const struct model_request *request, int64_t duration_ms, struct error *err)
{
    uint8_t spread;

    /* Calls that failed together must not all return together. */
    random_bytes(&spread, sizeof spread);
    int64_t deadline = deadline_in(duration_ms + duration_ms * spread / (4L * UINT8_MAX));

    for (int64_t left; (left = deadline - clock_now_ms()) > 0;) {
        clock_sleep_ms(MIN(left, PAUSE_STEP_MS));
        if (request->is_cancelled && request->is_cancelled(request->context))
            return fail(err, -ECANCELED, "the call was cancelled");
    }
    return 0;
}

static int try_model(struct models *models, struct attempt *attempt, int tries, struct error *err)
{
    _auto_wipe_provider_ struct provider provider = {0};

    if (provider_load(vault_store(models->vault), models->vault, attempt->model->provider,
                      &provider, err) < 0)
        return err->code;

    for (int64_t pause_ms = FIRST_PAUSE_MS;; pause_ms *= 2) {
        attempt->is_transient = false;
        int r = attempt_run(attempt, &provider, err);
        if (r >= 0 || --tries == 0 || attempt->has_delivered || !attempt->is_transient ||
            attempt->retry_after_ms > PAUSE_MAX_MS)
            return r;
        if (pause_for(attempt->request, attempt->retry_after_ms ?: pause_ms, err) < 0)
            return err->code;
    }
}

int model_call(struct models *models, const struct model_request *request,
               struct model_reply *reply, struct error *err)
{
    _cleanup_(lineup_free) struct lineup lineup = {0};
    struct chat chat;

    if (chat_parse(request->body, &chat, err) < 0)
        return err->code;
    if (chat.has_linked_images && request->is_offline)
        return fail(err, -EINVAL, "from a sandbox, an image must be a data: URL, not a link");
    if (lineup_make(models, &request->wish, &chat, &lineup, err) < 0)
        return err->code;

    for (;;) {
        const struct model *model = lineup_next(models, &lineup, &reply->choice);
        struct attempt attempt = {&models->pool, models->ledger, request, &chat, model, reply};
        bool is_last = lineup.tried == lineup.plan.models.count;

        int r = try_model(models, &attempt, is_last ? TRIES_MAX : 1, err);
        if (r != -EREMOTEIO && r != -EDQUOT)
            return r;

        log_warning("model %s: %s", model->name, err->message);
        /* Or else one team could move all others to dearer models. */
        if (!attempt.is_personal)
            bench(models, model, attempt.retry_after_ms > 0 ? attempt.retry_after_ms : BENCHED_MS);
        reply->retry_after_s = howmany(attempt.retry_after_ms, 1000);
        if (is_last || attempt.has_delivered)
            return r;
    }
}
