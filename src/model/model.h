/* Calls to language models, whoever serves them. Requests and replies have the shape of OpenAI's
 * chat completions. Every call reserves credits first and settles afterwards. Safe from any thread.
 */
#pragma once

#include "base/json.h"

#define MODEL_AUTO "auto"
#define MODEL_NAME_SIZE 129

struct ledger;
struct models;
struct vault;

/* What `auto` chooses by. */
enum model_kind {
    MODEL_KIND_GUESS, /* tell it from the messages */
    MODEL_KIND_SIMPLE,
    MODEL_KIND_CODING,
    MODEL_KIND_REASONING,
    MODEL_KIND_IMAGES,
};

struct model_wish {
    const char *name; /* NULL is MODEL_AUTO; the rest of this struct is for that alone */
    enum model_kind kind;
    int escalation; /* steps up to stronger models; past the strongest it stays there */
};

struct model_choice {
    char name[MODEL_NAME_SIZE];
    char reason[384];     /* a sentence for the user */
    enum model_kind kind; /* what `auto` took the task for */
    bool has_tools, has_images;
};

struct model_request {
    const char *team_id;
    const char *key_id, *task_id; /* whose caps apply; either may be NULL */
    struct model_wish wish;
    /* {"messages", "tools", "max_tokens", "temperature"…}; "model" and "stream" are ignored. It is
     * not changed. A model without tool calls or images is never sent any: by name that is -EINVAL,
     * and `auto` passes over it. */
    const json_t *body;
    bool is_offline; /* the caller may have no network, so no provider may fetch a URL for it */

    /* Optional: gets each {"content"}, {"reasoning_content"} or {"tool_calls"} delta as it arrives.
     * False cancels the call. */
    bool (*on_delta)(const json_t *delta, const struct model_choice *choice, void *context);
    /* Optional: gets the very body that goes to a provider, before each try. */
    void (*on_send)(const json_t *sent, const struct model_choice *choice, void *context);
    /* Optional: asked at least five times a second. */
    bool (*is_cancelled)(void *context);
    void *context;
};

struct model_usage {
    int64_t input_tokens, output_tokens;
    int64_t cached_tokens, reasoning_tokens; /* parts of the two above */
    bool is_estimate;                        /* the provider did not say */
};

struct model_reply {
    struct model_choice choice;
    /* {"role", "content" (text or null), "tool_calls"?}, to be put back into "messages" as it is.
     * A call's "arguments" are the model's own text, which may not be JSON. */
    json_t *message;
    /* "stop", "length", "tool_calls", "content_filter", or "malformed_function_call" where the
     * provider withheld such a call. */
    const char *finish_reason;
    struct model_usage usage;
    int64_t cost; /* what was charged, in the ledger's units */
    int64_t retry_after_s;
};

#define _auto_model_reply_ _cleanup_(model_reply_free)

/* Call it before any thread exists. The result lasts as long as the process. */
struct models *models_start(struct vault *vault, const struct ledger *ledger);

/* The model that model_call() would try first for `messages`, so that a prompt can suit it. */
int model_choose(struct models *models, const struct model_wish *wish, const json_t *messages,
                 struct model_choice *ret_choice, struct error *err);

/* Blocks until the reply is whole. `reply` starts zeroed, and has the usage and the cost even after
 * a failure. Until the first delta it tries again, and `auto` fails over. Messages are fit to show:
 *   -ENOENT     no such model, or none at all: the message says what to do
 *   -EINVAL     a bad request, by our word or the provider's; a model without a price
 *   -ECANCELED  cancelled            -EDQUOT  the provider's rate limit
 *   -EREMOTEIO  the provider failed   -ENOCREDIT  see ledger.h */
int model_call(struct models *models, const struct model_request *request,
               struct model_reply *reply, struct error *err);
void model_reply_free(struct model_reply *reply);
