#pragma once

#include "base/error.h"

/* Returns what `work` returned in a child process, which may give up root. The child takes no
 * signal but SIGKILL, so it finishes even if we are interrupted. */
int child_run(int (*work)(const void *context, struct error *err), const void *context,
              struct error *err);
