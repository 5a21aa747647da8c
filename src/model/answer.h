/* A model's reply as it builds up. Adapters put in what a provider sent, and it goes out again as
 * OpenAI's deltas. No I/O. */
#pragma once

#include "model/model.h"

#define ANSWER_BYTES_MAX (16 * MIB)
#define ANSWER_CALLS_MAX 512

struct answer_call {
    int64_t wire_index; /* the provider's number for it */
    json_t *head;       /* the call without its arguments */
    struct buffer arguments;
};

struct answer {
    void (*emit)(const json_t *delta, void *context); /* may be NULL */
    void *context;

    struct buffer text, reasoning;
    struct answer_call *calls;
    size_t call_count;
    size_t bytes;      /* of all the above */
    bool is_too_large; /* some of it was dropped */

    json_t *thoughts;     /* signed reasoning that the provider wants back with a tool's result */
    size_t thought_start; /* where in `reasoning` the newest of them began */
    const char *finish_reason; /* NULL until the provider has said that this is all */
    struct model_usage usage;  /* as reported so far */
    bool is_usage_final;
};

#define ANSWER_EMPTY \
    ((struct answer){.text = BUFFER(ANSWER_BYTES_MAX), .reasoning = BUFFER(ANSWER_BYTES_MAX)})

void answer_free(struct answer *answer);

void answer_add_text(struct answer *answer, struct slice text);
void answer_add_reasoning(struct answer *answer, struct slice text);
/* An empty `id` gets a random one. Takes over `extra`, which may be NULL: it becomes the call's
 * "extra_content", which clients send back unread. */
void answer_open_call(struct answer *answer, int64_t wire_index, struct slice id, struct slice name,
                      json_t *extra);
/* The newest call with that number, or NULL. */
struct answer_call *answer_find_call(struct answer *answer, int64_t wire_index);
void answer_add_arguments(struct answer *answer, int64_t wire_index, struct slice text);

/* Once the provider has finished. Returns the assistant's message. */
json_t *answer_conclude(struct answer *answer);
