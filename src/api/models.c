/* The routes for models, and their lists. */
#include <string.h>

#include "api/completions.h"
#include "model/rules.h"

static void offer(json_t *offered, const struct model_caller *caller, const char *name,
                  const char *owner)
{
    if (grant_covers(&caller->grant, slice_of(name)))
        json_array_append_new(offered, json_pack("{ss ss si ss}", "id", name, "object", "model",
                                                 "created", 0, "owned_by", owner));
}

static const json_t *find_offer(const json_t *offered, const char *name)
{
    for (size_t i = 0; i < json_array_size(offered); i++)
        if (json_field_is(json_array_get(offered, i), "id", name))
            return json_array_get(offered, i);
    return NULL;
}

/* Only what can be called is listed. */
int completions_serve_models(const struct model_caller *caller, const char *name, struct error *err)
{
    _auto_model_list_ struct model_list all = {0};
    _auto_json_ json_t *list = json_pack("{ss s[]}", "object", "list", "data");
    json_t *offered = json_field(list, "data");

    if (model_list_all(caller->services->store, &all, err) < 0)
        return err->code;
    if (all.count > 0)
        offer(offered, caller, MODEL_AUTO, "areia");
    for (size_t i = 0; i < all.count; i++)
        if (model_is_priced(&all.items[i]))
            offer(offered, caller, all.items[i].name, all.items[i].provider);

    const json_t *reply = name ? find_offer(offered, name) : list;
    if (!reply)
        return fail(err, -ENOENT, "there is no priced model of that name");

    _auto_free_ char *text = json_to_text(reply);
    http_respond(caller->exchange, 200, "application/json", slice_of(text));
    return 0;
}

/* It checks the key itself, so that this refusal too has OpenAI's shape. */
static int serve_openai(struct api_call *call, struct error *err)
{
    int r = api_authenticate(call, err);

    if (r < 0) {
        api_advise_retry(call->exchange, api_status_of(r));
    } else {
        const struct model_caller caller = {
            call, call->exchange, {payer_of(call->team.id, call->key_id, NULL), "*"}};

        r = http_method_is(call->exchange, "POST")
                ? completions_serve(&caller, err)
                : completions_serve_models(&caller, call->arguments[0], err);
    }
    if (r < 0)
        completions_respond_failure(call->exchange, err);
    return 0;
}

static int list_with_prices(struct api_call *call, struct error *err)
{
    _auto_model_list_ struct model_list all = {0};
    json_t *rules = NULL;

    if (model_list_all(call->store, &all, err) < 0 ||
        model_rules_describe(call->store, &rules, err) < 0)
        return err->code;

    call->reply = json_pack("{s[] so}", "models", "rules", rules);
    for (size_t i = 0; i < all.count; i++)
        json_array_append_new(json_field(call->reply, "models"), model_to_json(&all.items[i]));
    return 0;
}

const struct api_route model_routes[] = {
    {"POST", "/v1/chat/completions", .serve = serve_openai, .checks_caller = true},
    {"GET", "/v1/models", .serve = serve_openai, .checks_caller = true},
    {"GET", "/v1/models/{}", .serve = serve_openai, .checks_caller = true},
    {"GET", "/areia/v1/models", 200, list_with_prices},
    {0},
};
