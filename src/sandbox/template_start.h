/* A template's start command, which runs in each sandbox that is not restored with it running. */
#pragma once

#include "contract/guest.h"
#include "sandbox/process.h"

#define TEMPLATE_READY_S 600
/* In every sandbox: the scripts of guest/templates/steps. */
#define STEP_SCRIPT(name) (GUEST_TOOLS "/templates/steps/" name)

bool template_has_start(const json_t *description);

/* Starts it, and waits until the ready command succeeds. The variables in `overrides`, which may
 * be NULL, are the sandbox's own and come before the build's. The callbacks of `watcher` get what
 * the commands printed. Returns 0, or a status above 0 after printing the cause. */
int template_run_start(struct sandboxes *all, const struct sandbox *sandbox,
                       const json_t *description, json_t *overrides, struct sandbox_process watcher,
                       struct error *err);

/* The same for a client's sandbox, whose timeout it extends meanwhile. A failure has the output. */
int template_await_ready(struct sandboxes *all, const struct sandbox *sandbox,
                         const json_t *description, json_t *env_vars, struct error *err);
