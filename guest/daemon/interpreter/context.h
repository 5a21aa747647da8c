/* Contexts, and the queue in which requests take turns with each one's kernel. */
#pragma once

#include "base/random.h"
#include "daemon/interpreter/kernel.h"

#define CONTEXTS_MAX 64

struct context {
    char id[UUID_SIZE];
    const struct language *language;
    char *cwd;

    /* For the request whose turn it is. */
    struct kernel *kernel;   /* NULL until one is needed */
    struct error unreported; /* the last kernel's end, if no client has heard of it */

    /* For context.c. */
    bool is_default, removed;
    TAILQ_HEAD(, turn) turns;
    TAILQ_ENTRY(context) link;
};

/* A place in a context's queue. It keeps the context alive, and must not move. */
struct turn {
    struct context *context;
    int client_fd;
    int wake_fd; /* readable when the turn may have come or been cancelled */
    bool granted;
    const char *_Atomic cancelled; /* why, as a sentence */
    TAILQ_ENTRY(turn) link;
};

#define TURN(client) ((struct turn){.client_fd = (client), .wake_fd = -1})
#define _auto_turn_ _cleanup_(turn_leave)

/* These three join a queue. -ENOENT: no such context. -EMFILE: there are too many. */
int context_join(struct slice id, struct turn *turn, struct error *err);
int context_join_default(const struct language *language, struct turn *turn, struct error *err);
/* A NULL or relative `cwd` starts from the sandbox's working directory. */
int context_join_new(const struct language *language, const char *cwd, struct turn *turn,
                     struct error *err);

/* Whether the turn has come. Call it again whenever `wake_fd` is readable. */
bool turn_has_come(struct turn *turn);
bool turn_is_awaited(const struct turn *turn);
/* Cancels the turns ahead, and returns when they have left. */
void turn_seize(struct turn *turn, const char *reason);
void turn_leave(struct turn *turn);

/* For the request whose turn it is: ends the kernel and cancels the turns behind. */
void context_remove(struct turn *turn);

/* A new object, and a new array of them. */
json_t *context_to_json(const struct context *context);
json_t *context_list(void);
