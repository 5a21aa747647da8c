/* What differs between providers' wire formats. No I/O. */
#pragma once

#include "model/answer.h"
#include "model/catalogue.h"
#include "model/chat.h"

struct adapter {
    const char *kind;
    const char *key_header;     /* what stands before the key */
    const char *version_header; /* may be NULL */

    /* Paths follow the provider's URL, and are to be freed. */
    char *(*chat_path)(const struct model *model);
    /* The body of a request for a streamed reply. */
    json_t *(*encode)(const struct chat *chat, const struct model *model, const char *url,
                      int64_t max_tokens);
    /* One event of that reply, other than an error. It may have any shape. */
    void (*decode)(struct answer *answer, const json_t *event);

    /* The page of the list of models after `page`, which is NULL at first. NULL after the last. */
    char *(*list_path)(const json_t *page);
    const char *list_key;
    /* Fills in what the list says of one model. False if it is not one for chat. */
    bool (*describe)(const json_t *item, struct model *model);
};

extern const struct adapter openai_adapter, anthropic_adapter, gemini_adapter;

/* NULL for an unknown kind. */
const struct adapter *adapter_find(const char *kind);

/* For the adapters themselves. */

/* A table ends with an entry whose `from` is NULL, and whose `to` is for all other words. */
struct translation {
    const char *from, *to;
};

const char *adapter_translate(const struct translation *table, const json_t *word);
/* A count of tokens; 0 for anything else. */
int64_t adapter_count(const json_t *object, const char *key);
/* Appends `part` to the `key` of the last turn, or of a new one if that has another role. Takes
 * over `part`, which may be NULL. */
void adapter_add_to_turn(json_t *turns, const char *role, const char *key, json_t *part);
/* `before` and then `text`, percent-encoded. To be freed. */
char *adapter_path(const char *before, struct slice text, const char *after);
bool adapter_lists(const json_t *array, const char *word);
