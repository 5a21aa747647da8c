/* What a task has left. `task` is the server's description of it. */
#pragma once

#include "cli/client/remote.h"
#include "cli/job/landing.h"

#define OUTCOME_CODE_FILE "task.py"

int outcome_fetch(struct remote *remote, const char *id, json_t **ret_task, struct error *err);
/* Its files, and its code unless one of them has that name. One failure does not cost the rest. */
int outcome_download(struct remote *remote, const json_t *task, struct landing *landing,
                     struct error *err);
/* A few lines on its files and its cost. `out_folder` may be NULL. */
void outcome_report(FILE *file, const json_t *task, const char *out_folder);
