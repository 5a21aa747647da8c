/* The stages of a job, in order. For this folder and for tasks. */
#pragma once

#include "job/job.h"

/* Finds or makes the workspace, and makes the sandbox, to last for `lifetime_s`. */
int job_launch(struct job_cycle *job, int64_t lifetime_s, struct error *err);
/* No tenant code has run when these become read-only. */
int job_place_inputs(struct job_cycle *job, struct error *err);
int job_install_packages(struct job_cycle *job, struct error *err);
/* Returns the program's exit status. */
int job_run_program(struct job_cycle *job, struct error *err);
/* Delivers all that it can. It fails if a regular file did not reach a place where it was due. */
int job_collect_outputs(struct job_cycle *job, struct error *err);

/* After a failure: where the guest broke off because the sandbox ended, says why that was. */
int job_explain(struct job_cycle *job, struct error *err);
/* Ends the workload, and collects the outputs within a time limit of their own. */
int job_wind_up(struct job_cycle *job, struct error *err);
