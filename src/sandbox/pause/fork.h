/* Copies of a running sandbox, with its memory: at once, or later from a snapshot. The sandbox goes
 * on unharmed whether they work or not. A paused one is -EEXIST. */
#pragma once

#include "sandbox/request.h"
#include "template/catalogue.h"

#define FORK_COUNT_MAX 100

struct network_plan;
struct revival;

/* What a fork's child takes in place of what a create request would give. */
struct parent {
    const struct record *record;
    const struct revival *revival;
    const struct network_plan *network;
};

struct fork_order {
    const struct team *team;
    const char *key_id;
    struct slice workspace_key;
    int64_t timeout_s;
    size_t count;
};

struct fork_result {
    struct sandbox *child; /* to be released; or NULL, and then `failure` says why */
    struct error failure;
};

/* Fills `count` results. */
int sandbox_fork(struct sandboxes *all, const struct sandbox *sandbox,
                 const struct fork_order *order, struct fork_result *results, struct error *err);

struct snapshot_order {
    const struct team *team;
    const char *name; /* "NAME", "NAME:TAG" or NULL */
    bool keeps_memory;
};

/* Makes a build of the template called `name`. `ret_tags` are those that now point at it. */
int sandbox_snapshot(struct sandboxes *all, const struct sandbox *sandbox,
                     const struct snapshot_order *order, struct template_entry *ret_template,
                     json_t **ret_tags, struct error *err);
/* After builds were deleted: destroys the snapshots that they held. */
void snapshots_sweep(struct sandboxes *all);
