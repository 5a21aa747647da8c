/* Writes a job's outputs to its workspace, through the workspace's keeper. A file there is the old
 * one or the whole new one. */
#pragma once

#include "job/job.h"
#include "workspace/keeper.h"

int saving_make_folder(struct job_cycle *job, const char *path, struct error *err);

/* Start, write exactly `size` bytes, and finish. Leaving the visit before that saves nothing. */
int saving_start(struct job_cycle *job, const char *path, int64_t size, int mode,
                 struct keeper_visit *visit, struct error *err);
int saving_write(struct job_cycle *job, struct keeper_visit *visit, struct slice piece,
                 struct error *err);
int saving_finish(struct job_cycle *job, struct keeper_visit *visit, struct error *err);
