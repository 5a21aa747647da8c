/* Makes the two processes that a job starts with: its keeper, and below that its program. */
#pragma once

#include "daemon/job.h"

/* The guest's own program, wherever it is mounted. */
#define OWN_PROGRAM "/proc/self/exe"

struct spawned {
    pid_t leader, keeper;
    int keeper_fd; /* a pidfd */
};

/* The keeper gets a copy of `status_fd`. The calling thread must have every signal blocked. */
int spawn_job(const struct job_spec *spec, int status_fd, struct spawned *ret_spawned,
              struct error *err);
