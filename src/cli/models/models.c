#include "cli/models/models.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/utf8.h"
#include "cli/client/output.h"
#include "ledger/amount.h"
#include "model/provider.h"
#include "model/rules.h"

static int read_price(const char *option, const char *typed, int64_t *price, struct error *err)
{
    if (typed && amount_parse(slice_of(typed), price, err) < 0)
        return fail_context(err, "--%s", option);
    return 0;
}

static int read_switch(const char *name, bool on, bool off, bool *value, struct error *err)
{
    if (on && off)
        return fail(err, -EINVAL, "give --%s or --no-%s, not both", name, name);
    *value = on || (*value && !off);
    return 0;
}

static int apply_options(const struct models_settings *settings, struct model *model,
                         struct error *err)
{
    if (settings->remote_id && model_check_name(settings->remote_id, err) < 0)
        return fail_context(err, "--id");
    if (read_price("input-price", settings->input_price, &model->input_price, err) < 0 ||
        read_price("cached-price", settings->cached_price, &model->cached_price, err) < 0 ||
        read_price("output-price", settings->output_price, &model->output_price, err) < 0 ||
        read_switch("tools", settings->tools, settings->no_tools, &model->has_tools, err) < 0 ||
        read_switch("images", settings->images, settings->no_images, &model->has_images, err) < 0)
        return err->code;
    if (!model_is_priced(model))
        return fail(err, -EINVAL,
                    "give --input-price and --output-price, in credits for a million tokens; a "
                    "model is free only if both are 0");

    if (settings->remote_id)
        slice_copy(slice_of(settings->remote_id), model->remote_id, MODEL_NAME_SIZE);
    model->max_output = settings->max_output ?: model->max_output;
    model->is_synced = false;
    return 0;
}

/* The model as it is stored, or else as it would be with no options. */
static int find_or_start(struct store *store, const char *name, const char *provider_name,
                         struct model *model, struct error *err)
{
    struct provider provider;

    int r = model_find(store, name, model, err);
    if (r < 0 && r != -ENOENT)
        return r;
    if (!provider_name)
        return r == 0 ? 0 : fail(err, -EINVAL, "a new model needs --provider");
    if (provider_load(store, NULL, provider_name, &provider, err) < 0)
        return err->code;

    if (r == -ENOENT) {
        *model = MODEL_BLANK;
        model->has_images = provider.adapter != &openai_adapter;
        slice_copy(slice_of(name), model->name, MODEL_NAME_SIZE);
        memcpy(model->remote_id, model->name, MODEL_NAME_SIZE);
    }
    memcpy(model->provider, provider.name, PROVIDER_NAME_SIZE);
    return 0;
}

static json_t *price_cell(int64_t price)
{
    return price == NO_PRICE ? json_null() : json_string(AMOUNT_TEXT(price));
}

static json_t *table_row(const struct model *model)
{
    return json_pack("{ss ss so so ss ss}", "name", model->name, "provider", model->provider,
                     "input", price_cell(model->input_price), "output",
                     price_cell(model->output_price), "tools", model->has_tools ? "yes" : "no",
                     "images", model->has_images ? "yes" : "no");
}

static int print_models(const struct model_list *list, bool json, struct error *err)
{
    static const struct column columns[] = {
        {"NAME", "name"},
        {"PROVIDER", "provider"},
        {"INPUT", "input"},
        {"OUTPUT", "output"},
        {"TOOLS", "tools"},
        {"IMAGES", "images"},
        {0},
    };
    _auto_json_ json_t *rows = json_array();

    for (size_t i = 0; i < list->count; i++)
        json_array_append_new(rows, (json ? model_to_json : table_row)(&list->items[i]));
    if (json)
        return output_json(take_ptr(&rows), err);
    output_table(columns, rows);
    return 0;
}

int run_model_add(const void *options, char **args, struct error *err)
{
    const struct models_settings *settings = options;
    _auto_store_ struct store *store = NULL;
    struct model model;

    if (strcmp(args[0], MODEL_AUTO) == 0 || slice_starts_with(slice_of(args[0]), MODEL_AUTO ":"))
        return fail(err, -EINVAL, "that name is for choosing by rules; take another, with --id");
    if (admin_open(&settings->instance, &store, err) < 0 ||
        find_or_start(store, args[0], settings->provider, &model, err) < 0 ||
        apply_options(settings, &model, err) < 0 || model_save(store, &model, err) < 0)
        return err->code;
    return print_models(&(struct model_list){&model, 1}, settings->json, err);
}

int run_model_list(const void *options, char **args, struct error *err)
{
    const struct models_settings *settings = options;
    _auto_model_list_ struct model_list all = {0};
    _auto_store_ struct store *store = NULL;

    (void)args;
    if (admin_open(&settings->instance, &store, err) < 0 || model_list_all(store, &all, err) < 0)
        return err->code;
    return print_models(&all, settings->json, err);
}

int run_model_remove(const void *options, char **args, struct error *err)
{
    const struct models_settings *settings = options;
    _auto_store_ struct store *store = NULL;

    if (admin_open(&settings->instance, &store, err) < 0 || model_remove(store, args[0], err) < 0)
        return err->code;
    return 0;
}

static void print_rule(const json_t *rule)
{
    _auto_free_ char *words = output_printable(json_slice(json_field(rule, "words")));
    const json_t *names = json_field(rule, "models");

    printf("%-10s", json_slice(json_field(rule, "kind")).ptr);
    for (size_t i = 0; i < json_array_size(names); i++) {
        const json_t *name = json_array_get(names, i);
        bool is_first = json_equal(name, json_field(rule, "first"));

        printf("%s%s%s", i ? " < " : "", json_string_value(name), is_first ? " (first)" : "");
    }
    printf("%s%s\n", json_array_size(names) ? "" : "no model",
           json_is_true(json_field(rule, "isDefault")) ? ", by price" : "");
    if (*words)
        printf("%-10swords: %s\n", "", words);
}

static int print_rules(struct store *store, bool json, struct error *err)
{
    _auto_json_ json_t *rules = NULL;

    if (model_rules_describe(store, &rules, err) < 0)
        return err->code;
    if (json)
        return output_json(take_ptr(&rules), err);
    for (size_t i = 0; i < json_array_size(rules); i++)
        print_rule(json_array_get(rules, i));
    return 0;
}

static int join_models(struct store *store, enum model_kind kind, char **names,
                       struct buffer *joined, struct error *err)
{
    struct model model;

    for (; *names; names++) {
        if (model_find(store, *names, &model, err) < 0)
            return err->code;
        if (!model_is_priced(&model))
            return fail(err, -EINVAL, "%s has no price; give it one with `areia model add`",
                        *names);
        if (kind == MODEL_KIND_IMAGES && !model.has_images)
            return fail(err, -EINVAL, "%s takes no images; see `areia model add --images`", *names);
        buffer_printf(joined, "%s%s", joined->len ? "," : "", *names);
    }
    return 0;
}

int run_model_rule(const void *options, char **args, struct error *err)
{
    const struct models_settings *settings = options;
    _auto_buffer_ struct buffer joined = BUFFER(MIB);
    _auto_store_ struct store *store = NULL;
    const char *unchanged = settings->reset ? "" : NULL;
    enum model_kind kind;

    if (!args[1] && !settings->words && !settings->reset)
        return fail(err, -EINVAL, "give some models, --words or --reset");
    if (!utf8_is_valid(slice_of(settings->words)))
        return fail(err, -EINVAL, "--words must be UTF-8");
    if (model_kind_parse(args[0], &kind, err) < 0 ||
        admin_open(&settings->instance, &store, err) < 0 ||
        join_models(store, kind, args + 1, &joined, err) < 0 ||
        model_rule_save(store, kind, args[1] ? buffer_text(&joined) : unchanged,
                        settings->words ?: unchanged, err) < 0)
        return err->code;
    return print_rules(store, settings->json, err);
}

int run_model_rules(const void *options, char **args, struct error *err)
{
    const struct models_settings *settings = options;
    _auto_store_ struct store *store = NULL;

    (void)args;
    int r = admin_open(&settings->instance, &store, err);
    return r < 0 ? r : print_rules(store, settings->json, err);
}
