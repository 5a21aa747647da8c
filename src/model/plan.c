#include "model/plan.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

/* What the request has and the model does not take, or NULL. */
static const char *lack_of(const struct model *model, const struct chat *chat)
{
    if (chat->tools && !model->has_tools)
        return "tools";
    return chat->image_count > 0 && !model->has_images ? "images" : NULL;
}

static int plan_by_name(struct store *store, const char *name, const struct chat *chat,
                        struct model_plan *plan, struct error *err)
{
    struct model model;

    if (model_find(store, name, &model, err) < 0)
        return err->code;
    if (!model_is_priced(&model))
        return fail(err, -EINVAL,
                    "model '%s' has no price; the operator gives it one, which may be 0, with "
                    "`areia model add %s --input-price X --output-price Y`",
                    name, name);

    const char *lack = lack_of(&model, chat);
    if (lack)
        return fail(err, -EINVAL,
                    "model '%s' takes no %s; if it does, the operator says so with "
                    "`areia model add %s --%s`",
                    name, lack, name, lack);

    model_list_add(&plan->models, &model);
    (void)snprintf(plan->reason, sizeof plan->reason, "it was asked for by name");
    return 0;
}

static int fail_without_models(struct store *store, enum model_kind kind, struct error *err)
{
    _auto_model_list_ struct model_list all = {0};

    if (model_list_all(store, &all, err) < 0)
        return err->code;
    if (all.count == 0)
        return fail(err, -ENOENT,
                    "no model is set up; on the server, run `sudo areia provider add openai` (see "
                    "--help for others), and then `sudo areia model add NAME --provider openai "
                    "--input-price X --output-price Y`");
    return fail(err, -ENOENT,
                "auto has no priced model that can take this request (kind: %s); name a model, or "
                "on the server pick some of `sudo areia model ls` for it with `sudo areia model "
                "add NAME` or `sudo areia model rule %s NAME...`",
                model_kind_name(kind), model_kind_name(kind));
}

static void consider(struct model_plan *plan, const struct model *model, const struct chat *chat)
{
    if (!lack_of(model, chat) && plan->models.count < PLAN_MODELS_MAX)
        model_list_add(&plan->models, model);
}

static int plan_by_rules(struct store *store, const struct model_wish *wish,
                         const struct chat *chat, struct model_plan *plan, struct error *err)
{
    _auto_model_list_ struct model_list ladder = {0};
    char grounds[GUESS_GROUNDS_SIZE] = "the caller says so";
    struct model_rules rules;

    if (model_rules_load(store, &rules, err) < 0)
        return err->code;
    plan->kind = wish->kind ?: model_kind_guess(&rules, chat, grounds);
    int first = model_ladder(store, &rules, plan->kind, &ladder, err);
    if (first < 0)
        return first;
    if (ladder.count == 0)
        return fail_without_models(store, plan->kind, err);

    /* Stronger models stand in before weaker ones do. */
    size_t start = MIN((size_t)first + (size_t)MAX(wish->escalation, 0), ladder.count - 1);
    for (size_t i = start; i < ladder.count; i++)
        consider(plan, &ladder.items[i], chat);
    for (size_t i = start; i-- > 0;)
        consider(plan, &ladder.items[i], chat);
    if (plan->models.count == 0)
        return fail_without_models(store, plan->kind, err);

    (void)snprintf(plan->reason, sizeof plan->reason,
                   "the task's kind is %s, as %s; chosen by %s%s", model_kind_name(plan->kind),
                   grounds, *rules.of[plan->kind].models ? "the operator's rule" : "price",
                   start > (size_t)first ? "; stepped up after failures" : "");
    return 0;
}

int model_plan_make(struct store *store, const struct model_wish *wish, const struct chat *chat,
                    struct model_plan *plan, struct error *err)
{
    struct slice name = slice_of(wish->name ?: MODEL_AUTO);
    struct model_wish spelled_out = *wish;

    if (slice_take_prefix(&name, MODEL_AUTO ":")) {
        if (model_kind_parse(name.ptr, &spelled_out.kind, err) < 0)
            return err->code;
    } else if (!slice_is(name, MODEL_AUTO)) {
        return plan_by_name(store, wish->name, chat, plan, err);
    }
    return plan_by_rules(store, &spelled_out, chat, plan, err);
}
