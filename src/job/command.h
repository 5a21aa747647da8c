/* A process in a job's sandbox. */
#pragma once

#include "job/job.h"

struct job_command {
    const char *script; /* for `bash -l -c` */
    json_t *args;       /* its "$@", or NULL */
    bool as_root;
    bool is_bare; /* no profile runs first */
    /* If it is set, the process has a standard input, and this is called once it runs. */
    int (*supply_input)(struct job_cycle *job, int64_t pid, struct error *err);
    /* If these are set, they take its output in place of the client. */
    struct buffer *stdout_buffer, *stderr_buffer;
};

/* Returns its exit status, as a shell would. */
int job_command_run(struct job_cycle *job, const struct job_command *command, struct error *err);
