/* What a build is asked to do: E2B's request to start one, checked. No I/O. */
#pragma once

#include "base/json.h"

#define RECIPE_STEPS_MAX 1000
#define RECIPE_ARGUMENTS_MAX 4096
/* Linux passes no longer argument to a program. */
#define RECIPE_TEXT_MAX (127 * KIB)
#define UPLOAD_NAME_SIZE 129

enum step_type {
    STEP_RUN,     /* command, user? */
    STEP_COPY,    /* source, target, owner?, mode? */
    STEP_ENV,     /* name, value, name, value… */
    STEP_WORKDIR, /* folder */
    STEP_USER,    /* user */
};

struct step {
    enum step_type type;
    const char *type_name;
    json_t *args;
    const char *upload; /* for STEP_COPY */
    bool force;
};

/* All its texts are borrowed from `body`. Exactly one of the three bases is set. */
struct recipe {
    json_t *body;
    const char *image, *template, *archive;
    const char *archive_tag;         /* or NULL */
    const char *username, *password; /* for the image's registry, or NULL */
    const char *start, *ready;       /* or NULL */
    bool force;
    struct step *steps;
    size_t step_count;
};

#define _auto_recipe_ _cleanup_(recipe_free)

/* Fills the zeroed `recipe`, which takes a reference to `body`. */
int recipe_parse(json_t *body, struct recipe *recipe, struct error *err);
void recipe_free(struct recipe *recipe);

/* "" for one that is absent. */
const char *step_argument(const struct step *step, size_t index);

/* Clients choose the names of their uploads. */
int upload_check_name(const char *name, struct error *err);
