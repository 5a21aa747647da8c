/* The models that the operator offers, with their prices. They are the same for all teams. */
#pragma once

#include "model/model.h"
#include "store/store.h"

#define PROVIDER_NAME_SIZE 33
#define MODELS_MAX 10000
/* Prices are for this many tokens. */
#define PRICED_TOKENS 1000000
#define NO_PRICE (-1)

struct model {
    char name[MODEL_NAME_SIZE];
    char provider[PROVIDER_NAME_SIZE];
    char remote_id[MODEL_NAME_SIZE]; /* what the provider calls it */
    int64_t input_price, cached_price, output_price;
    int64_t max_output; /* tokens; 0 if unknown */
    bool has_tools, has_images;
    bool is_synced; /* it follows the provider's list: the operator has not touched it */
};

#define MODEL_BLANK                           \
    ((struct model){.input_price = NO_PRICE,  \
                    .cached_price = NO_PRICE, \
                    .output_price = NO_PRICE, \
                    .has_tools = true})

struct model_list {
    struct model *items;
    size_t count;
};

#define _auto_model_list_ _cleanup_(model_list_free)

void model_list_add(struct model_list *list, const struct model *model);
void model_list_free(struct model_list *list);

/* For a model's name or its remote id. */
int model_check_name(const char *name, struct error *err);
bool model_is_priced(const struct model *model);
int64_t model_cost(const struct model *model, const struct model_usage *usage);
json_t *model_to_json(const struct model *model);

/* -ENOENT says what to do. */
int model_find(struct store *store, const char *name, struct model *ret_model, struct error *err);
/* All, by name. */
int model_list_all(struct store *store, struct model_list *list, struct error *err);
/* Those that the operator added or priced, the cheapest first. */
int model_list_own(struct store *store, struct model_list *list, struct error *err);

/* Adds or replaces one. */
int model_save(struct store *store, const struct model *model, struct error *err);
int model_remove(struct store *store, const char *name, struct error *err);
/* Makes `listed` the provider's synced models. The operator's own stay as they are. */
int model_replace_synced(struct store *store, const char *provider, const struct model_list *listed,
                         struct error *err);
