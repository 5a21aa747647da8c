/* Collects the children of a process that adopts orphans: the guest, or a job's keeper. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

/* The name that the guest's program runs under as a keeper. Its argument is a pid. */
#define KEEPER_NAME "areia-keeper"

/* The guest's main thread. It needs every signal blocked, and calls `answer` after `summons`. */
_Noreturn void reaper_run(int summons, void (*answer)(void));
/* Takes over `status_fd`, and writes there the wait status of the child `pid` when that ends. */
int reaper_watch(pid_t pid, int status_fd, struct error *err);

/* Writes the wait status of `leader` to descriptor 0, and returns when no child is left. */
int keeper_run(pid_t leader);
