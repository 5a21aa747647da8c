/* Runs builds, each on a thread of its own, and clears away what is no longer used. */
#pragma once

#include "image/image.h"
#include "sandbox/sandbox.h"
#include "template/catalogue.h"

/* A team's further builds wait their turn. */
#define TEAM_RUNNING_BUILDS_MAX 4
#define TEAM_QUEUED_BUILDS_MAX 256

struct builder_settings {
    int64_t retention_days, cache_minutes, layers_mb;
    struct image_settings images;

    /* Not options of ours: egress's, which pulls follow too. */
    const struct option_list *allow_private;
    const char *upstream_proxy, *no_proxy;
};

extern const struct option_spec builder_options[];

struct builder;
struct objects;

struct builder_setup {
    const struct instance *instance;
    struct store *store;
    struct sandboxes *sandboxes;
    struct builder_settings settings;
    const char *owner; /* names this gateway in the store, the same after a restart */
    struct objects *objects;
};

/* Fails the builds that the last gateway was running. The result lasts as long as the process. */
int builder_start(const struct builder_setup *setup, struct builder **ret_builder,
                  struct error *err);

/* Fails the builds that a dead node was running. */
int builds_report_lost(struct store *store, const char *node_id, struct error *err);

/* Begins a waiting build of the team's with the recipe in `body`. Its sandboxes are charged to
 * `key_id`. It waits a moment for the end, so that a cached build is ready at the first poll. */
int builder_begin(struct builder *builder, const struct team *team, const char *key_id,
                  const struct template_build *row, json_t *body, struct error *err);

/* Something was deleted: its space is to be freed soon. */
void builder_tidy_soon(struct builder *builder);
