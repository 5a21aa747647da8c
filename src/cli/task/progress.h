/* Follows a task's events, and shows them: the answer on standard output, the rest on standard
 * error. */
#pragma once

#include "cli/client/remote.h"

/* Shows the task from its start to its end, through lost connections. With `cancels`, a signal
 * cancels the task, and its end is still awaited. */
int progress_follow(struct remote *remote, const char *id, bool json, bool cancels,
                    struct error *err);
