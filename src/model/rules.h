/* The rules by which `auto` chooses: for each kind of task, the words that give it away and a
 * ladder of models, from the one to try first to the strongest. */
#pragma once

#include "model/catalogue.h"
#include "model/chat.h"

#define MODEL_KIND_COUNT (MODEL_KIND_IMAGES + 1)
#define RULE_LIST_SIZE 2048

/* Both lists are separated by commas. */
struct model_rule {
    char models[RULE_LIST_SIZE]; /* empty: the operator's own models, by price */
    char words[RULE_LIST_SIZE];
};

struct model_rules {
    struct model_rule of[MODEL_KIND_COUNT];
};

const char *model_kind_name(enum model_kind kind);
int model_kind_parse(const char *name, enum model_kind *ret_kind, struct error *err);

int model_rules_load(struct store *store, struct model_rules *rules, struct error *err);
/* A NULL list stays as it is, and an empty one returns to the default. */
int model_rule_save(struct store *store, enum model_kind kind, const char *models,
                    const char *words, struct error *err);

#define GUESS_GROUNDS_SIZE 96

/* Goes by the user's last message. `ret_grounds` gets a clause such as "it has an image". */
enum model_kind model_kind_guess(const struct model_rules *rules, const struct chat *chat,
                                 char ret_grounds[static GUESS_GROUNDS_SIZE]);

/* Fills `ladder` with the priced models of the kind's rule. Returns the index to start at. */
int model_ladder(struct store *store, const struct model_rules *rules, enum model_kind kind,
                 struct model_list *ladder, struct error *err);
/* [{"kind", "models", "first", "isDefault", "words"}] */
int model_rules_describe(struct store *store, json_t **ret_rules, struct error *err);
