/* One build, as the files that carry it out see it. Private to this folder.
 *
 *     "base"       the stack and the content of a template, or an image that is made usable
 *     "1", "2"…    each step changes the content, or adds a layer, from the cache or a sandbox
 *     "finalize"   the stack becomes a template for good, and the start command is tried
 */
#pragma once

#include <sys/queue.h>

#include "base/thread.h"
#include "builder/builder.h"
#include "builder/log.h"
#include "builder/recipe.h"
#include "sandbox/template_start.h"

#define DIGEST_SIZE 65
#define STEP_RESULT_MAX (4 * KIB)
/* Where a step's script finds what it was sent. */
#define STEP_INPUT "/.areia-input"
#define ARGV(...) ((const char *const[]){__VA_ARGS__, NULL})

struct build {
    struct builder *builder;
    struct team team;
    char key_id[API_KEY_ID_SIZE];
    struct template_build row; /* its content grows step by step */
    struct recipe recipe;
    struct build_log log;
    struct template_definition stack;
    struct layer_claim claim;
    bool skips_cache;

    /* Under the builder's lock. */
    int64_t began_ms; /* 0 while it waits its turn */
    TAILQ_ENTRY(build) in_builder;
};

struct builder {
    struct builder_setup setup;
    pthread_mutex_t lock;
    pthread_cond_t build_ended, tidy_wanted;
    bool wants_tidying;
    TAILQ_HEAD(, build) builds; /* the oldest first */
};

/* A program that a build runs in a new sandbox. */
struct action {
    const char *const *argv;
    const char *user;      /* NULL for the template's */
    bool has_build_env;    /* the variables of ENV steps are set */
    struct slice input;    /* if there is any, it is at STEP_INPUT */
    struct buffer *result; /* takes its standard output, in place of the log */
    const char *template;  /* a built-in one to run on, in place of the stack so far */
};

/* build.c */
void build_run(struct build *build);
/* -ECANCELED once the template has been deleted. */
int build_check_in(struct build *build, struct error *err);

/* build_base.c and build_step.c */
int build_take_base(struct build *build, struct error *err);
int build_take_step(struct build *build, const struct step *step, struct error *err);

/* build_cache.c. An `identity` tells a step from the others that might follow the same files. */
void build_extend_digest(struct build *build, const char *text);
int build_add_layer(struct build *build, const struct layer *layer, struct error *err);
/* Returns 1 after repeating what the step did before, or 0. `result` may be NULL. */
int build_recall(struct build *build, const json_t *identity, struct buffer *result,
                 struct error *err);
/* Adds `layer`, unless that is NULL, and notes it as the step's. */
int build_remember(struct build *build, const json_t *identity, const struct layer *layer,
                   const struct buffer *result, struct error *err);

/* build_sandbox.c. With an `identity`, what the action changed becomes the next layer. */
int build_perform(struct build *build, const json_t *identity, const struct action *action,
                  struct error *err);
int build_try_start(struct build *build, struct error *err);
/* If the team's sandboxes are VMs: boots the finished template, so that no create has to. */
int build_bake(struct build *build, struct error *err);

/* roots.c: the supervisor's templates, each with a row so that none is ever forgotten. */
int root_define(const struct build *build, const char *name, struct error *err);
int root_remove(const struct builder_setup *setup, const char *name, struct error *err);
int roots_remove_unused(const struct builder_setup *setup, struct error *err);

/* tidy.c: the thread that clears away. Its argument is the builder. */
void *tidy_forever(void *argument);
