/* A template's start command, which runs anew in each of its sandboxes. */
#pragma once

#include "sandbox/process.h"
#include "supervisor/guest_contract.h"
#include "template/choice.h"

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

/* The same for a new sandbox, if its template has one. Its timeout begins once it is ready, and a
 * failure ends it. */
int template_start_sandbox(struct sandboxes *all, const struct sandbox *sandbox,
                           const struct template_choice *template,
                           const struct sandbox_request *request,
                           struct error *err);
