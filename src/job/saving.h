/* Writes a job's outputs to its workspace, through one visit to the workspace's keeper. A file
 * there is the old one or the whole new one. */
#pragma once

#include "job/job.h"

int saving_make_folder(struct job_cycle *job, const char *path, struct error *err);

/* Start, write exactly `size` bytes, and finish; or abandon it, which saves nothing. */
int saving_start(struct job_cycle *job, const char *path, int64_t size, int mode,
                 struct error *err);
int saving_write(struct job_cycle *job, struct slice piece, struct error *err);
int saving_finish(struct job_cycle *job, struct error *err);
void saving_abandon(struct job_cycle *job);

/* Returns once all that was finished is on the disk. */
int saving_sync(struct job_cycle *job, struct error *err);
