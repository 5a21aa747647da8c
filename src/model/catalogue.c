#include "model/catalogue.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/random.h"
#include "ledger/amount.h"
#include "store/audit.h"

#define NAME_CHARACTERS RANDOM_ALPHANUMERIC "ABCDEFGHIJKLMNOPQRSTUVWXYZ._:/@+~-"
#define COLUMNS                                                                                   \
    "name, provider, remote_id, input_price, cached_price, output_price, max_output, has_tools, " \
    "has_images, is_synced"
#define INSERT "INSERT INTO models (" COLUMNS ") VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)"

void model_list_add(struct model_list *list, const struct model *model)
{
    /* The room doubles whenever the count reaches a power of two. */
    if (powerof2(list->count))
        list->items = xreallocarray(list->items, MAX(2 * list->count, 1), sizeof *model);
    list->items[list->count++] = *model;
}

void model_list_free(struct model_list *list)
{
    free(take_ptr(&list->items));
    list->count = 0;
}

int model_check_name(const char *name, struct error *err)
{
    size_t length = strspn(name, NAME_CHARACTERS);

    if (length == 0 || length >= MODEL_NAME_SIZE || name[length])
        return fail(err, -EINVAL, "a model's name is 1 to %d letters, digits and . _ : / @ + ~ -",
                    MODEL_NAME_SIZE - 1);
    return 0;
}

bool model_is_priced(const struct model *model)
{
    return model->input_price != NO_PRICE && model->output_price != NO_PRICE;
}

int64_t model_cost(const struct model *model, const struct model_usage *usage)
{
    int64_t cached =
        model->cached_price == NO_PRICE ? 0 : MIN(usage->cached_tokens, usage->input_tokens);
    int64_t cost = amount_cost(usage->input_tokens - cached, model->input_price, PRICED_TOKENS) +
                   amount_cost(usage->output_tokens, model->output_price, PRICED_TOKENS);

    if (cached > 0)
        cost += amount_cost(cached, model->cached_price, PRICED_TOKENS);
    return MIN(cost, AMOUNT_MAX);
}

static json_t *price_to_json(int64_t price)
{
    return price == NO_PRICE ? json_null() : amount_to_json(price);
}

json_t *model_to_json(const struct model *model)
{
    return json_pack("{ss ss ss so so so so sb sb sb}", "name", model->name, "provider",
                     model->provider, "remoteID", model->remote_id, "inputPrice",
                     price_to_json(model->input_price), "cachedPrice",
                     price_to_json(model->cached_price), "outputPrice",
                     price_to_json(model->output_price), "maxOutputTokens",
                     model->max_output ? json_integer(model->max_output) : json_null(), "tools",
                     model->has_tools, "images", model->has_images, "synced", model->is_synced);
}

static struct model model_of_row(const struct store_value *row)
{
    struct model model = {
        .input_price = row[3].number,
        .cached_price = row[4].number,
        .output_price = row[5].number,
        .max_output = row[6].number,
        .has_tools = row[7].number,
        .has_images = row[8].number,
        .is_synced = row[9].number,
    };

    slice_copy(row[0].bytes, model.name, sizeof model.name);
    slice_copy(row[1].bytes, model.provider, sizeof model.provider);
    slice_copy(row[2].bytes, model.remote_id, sizeof model.remote_id);
    return model;
}

static int select_into(struct store *store, const char *sql, struct model_list *list,
                       struct error *err)
{
    _auto_rows_ struct store_rows rows = {0};

    int r = store_query(store, sql, NULL, &rows, err);
    for (size_t i = 0; i < rows.count; i++) {
        struct model model = model_of_row(store_row(&rows, i));
        model_list_add(list, &model);
    }
    return r;
}

int model_list_all(struct store *store, struct model_list *list, struct error *err)
{
    return select_into(store, "SELECT " COLUMNS " FROM models ORDER BY name", list, err);
}

int model_list_own(struct store *store, struct model_list *list, struct error *err)
{
    return select_into(store,
                       "SELECT " COLUMNS " FROM models WHERE is_synced = 0"
                       " ORDER BY input_price + output_price, name",
                       list, err);
}

static int fail_unknown(const char *name, struct error *err)
{
    return fail(err, -ENOENT,
                "there is no model '%s'; GET /v1/models lists them, as `areia model ls` does on "
                "the server, where `areia provider add` and `areia model add` offer more",
                name);
}

int model_find(struct store *store, const char *name, struct model *ret_model, struct error *err)
{
    _auto_rows_ struct store_rows rows = {0};

    if (model_check_name(name, err) < 0 ||
        store_query(store, "SELECT " COLUMNS " FROM models WHERE name = $1",
                    STORE_ARGS(STORE_TEXT(name)), &rows, err) < 0)
        return err->code;
    if (rows.count == 0)
        return fail_unknown(name, err);
    *ret_model = model_of_row(store_row(&rows, 0));
    return 0;
}

static int insert(struct store *store, const char *sql, const struct model *model,
                  struct error *err)
{
    return store_run(store, sql,
                     STORE_ARGS(STORE_TEXT(model->name), STORE_TEXT(model->provider),
                                STORE_TEXT(model->remote_id), STORE_INT(model->input_price),
                                STORE_INT(model->cached_price), STORE_INT(model->output_price),
                                STORE_INT(model->max_output), STORE_INT(model->has_tools),
                                STORE_INT(model->has_images), STORE_INT(model->is_synced)),
                     err);
}

int model_save(struct store *store, const struct model *model, struct error *err)
{
    static const char sql[] =
        INSERT " ON CONFLICT (name) DO UPDATE SET provider = $2, remote_id = $3, input_price = $4,"
               " cached_price = $5, output_price = $6, max_output = $7, has_tools = $8,"
               " has_images = $9, is_synced = $10";
    _auto_free_ char *subject =
        xasprintf("%s at %s in, %s out", model->name, AMOUNT_TEXT(model->input_price),
                  AMOUNT_TEXT(model->output_price));

    int r = store_begin(store, err);
    if (r < 0)
        return r;
    r = insert(store, sql, model, err);
    if (r >= 0)
        r = audit_add(store, (struct audit_event){NULL, "model.set", subject}, err);
    return store_end(store, r, err);
}

int model_remove(struct store *store, const char *name, struct error *err)
{
    if (model_check_name(name, err) < 0)
        return err->code;

    int r = audit_run(store, (struct audit_event){NULL, "model.delete", name},
                      "DELETE FROM models WHERE name = $1", STORE_ARGS(STORE_TEXT(name)), err);
    return r == 0 ? fail_unknown(name, err) : r;
}

int model_replace_synced(struct store *store, const char *provider, const struct model_list *listed,
                         struct error *err)
{
    int r = store_begin(store, err);
    if (r < 0)
        return r;

    r = store_run(store, "DELETE FROM models WHERE is_synced = 1 AND provider = $1",
                  STORE_ARGS(STORE_TEXT(provider)), err);
    for (size_t i = 0; r >= 0 && i < listed->count; i++)
        r = insert(store, INSERT " ON CONFLICT DO NOTHING", &listed->items[i], err);
    if (r >= 0)
        r = audit_add(store, (struct audit_event){NULL, "model.sync", provider}, err);
    return store_end(store, r, err);
}
