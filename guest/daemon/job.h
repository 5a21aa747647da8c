/* A job is a program in the workload together with everything that it starts. A keeper process
 * stands above each job and adopts its orphans, so neither setsid() nor a double fork leaves it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "daemon/account.h"

#define JOB_FDS_MAX 8
#define _auto_job_ _cleanup_(job_free)

struct job_spec {
    char *const *argv;             /* a bare argv[0] is sought in the PATH of `envp` */
    char *const *envp;             /* NULL-terminated */
    const char *cwd;               /* NULL for "/" */
    const struct account *account; /* NULL for root */
    int fds[JOB_FDS_MAX];          /* fds[i] becomes descriptor i; -1 gives /dev/null */
    int fd_count;                  /* at least 3; the caller keeps its descriptors */
    bool terminal;                 /* descriptor 0 becomes the controlling terminal */
};

struct job;

/* The program leads a new session, with default signal handling. It has been executed when this
 * returns: one that is missing is -ENOENT here. */
int job_start(const struct job_spec *spec, struct job **ret_job, struct error *err);
/* For a session leader that became our child without job_start(), as the warm kernel does. It has
 * no keeper, so its job is its session and the descendants of that. */
int job_adopt(pid_t pid, struct job **ret_job, struct error *err);
/* Lets go of the job. Whatever still runs is left running. */
void job_free(struct job **job);

/* For the reaper's thread. CRIU can give an orphan its session back only as a child of PID 1, so
 * the keepers that have adopted one are dismissed. Their jobs go on like those of job_adopt(). */
void jobs_prepare_for_checkpoint(void);

/* Of the program itself. */
pid_t job_pid(const struct job *job);
/* Becomes readable when the program ends. Stop polling it once job_wait() has succeeded. */
int job_exit_fd(const struct job *job);
/* The program's wait status, as often as asked, or -ETIMEDOUT. For one thread at a time. */
int job_wait(struct job *job, int64_t deadline);

/* Any thread may call these two. They reach every process of the job, and no other. */
void job_signal(const struct job *job, int signal);
/* Returns when all are dead, or after a few seconds if one is stuck in the kernel. */
void job_kill(const struct job *job);
