/* Which models to try for a request, in order, and why. */
#pragma once

#include "model/rules.h"

#define PLAN_MODELS_MAX 8

struct model_plan {
    struct model_list models; /* at least one; all are priced, and able to take the request */
    enum model_kind kind;
    char reason[224];
};

/* Fails as model_call() does. The caller frees `models` in any case. */
int model_plan_make(struct store *store, const struct model_wish *wish, const struct chat *chat,
                    struct model_plan *plan, struct error *err);
