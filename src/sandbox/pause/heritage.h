/* What a new sandbox takes from a saved state: a fork from its parent's, the child of a snapshot
 * from that. For sandbox_create(). */
#pragma once

#include "sandbox/pause/fork.h"
#include "sandbox/pause/saved.h"
#include "sandbox/template_choice.h"

struct heritage {
    const struct revival *revival; /* NULL for a sandbox that starts afresh */
    struct revival own;
    json_t *mounts_body; /* the request's own workspaces, less those that it inherits */
    json_t *setup;       /* inherited and its own */
};

/* `heritage` starts zeroed. A saved state decides the record's spec. */
int heritage_open(struct sandboxes *all, const struct sandbox_request *request,
                  const struct template_choice *template, struct record *record,
                  struct heritage *heritage, struct error *err);
/* Once the request's variables are complete and its own workspaces are planned. */
int heritage_complete(struct heritage *heritage, const struct sandbox_request *request,
                      const struct mount_plan *mounts, struct error *err);
bool heritage_has_memory(const struct heritage *heritage);
void heritage_free(struct heritage *heritage);

/* start_state.c: a template's start command is captured once for each team and size, if it takes
 * longer than a restore would. */

/* Returns whether it has started the sandbox, and then sets the record's id and the revival. */
bool start_state_restore(struct sandboxes *all, const struct sandbox_request *request,
                         const struct template_choice *template, struct record *record,
                         struct heritage *heritage);
/* Once the start command of a fresh sandbox has become ready, which took `start_ms`. */
void start_state_offer(struct sandboxes *all, const struct sandbox_request *request,
                       const struct heritage *heritage, struct live *live, int64_t start_ms);
