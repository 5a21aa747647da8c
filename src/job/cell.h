/* Code in the interpreter of a job's sandbox, made to look like a program. */
#pragma once

#include "job/job.h"

/* Returns an exit status: that of SystemExit, or 1 after another error. */
int job_cell_run(struct job_cycle *job, struct slice code, struct error *err);
