/* What CRIU must be told about a frozen sandbox, and what it would save but could not restore. */
#pragma once

#include "supervisor/saved/criu.h"
#include "supervisor/saved/image.h"

/* The names of the mounts that come from outside. A workspace's is its id. */
#define OUTSIDE_DEV "dev"
#define OUTSIDE_SYS "sys"
#define OUTSIDE_TOOLS "tools"
#define OUTSIDE_EMPTY "empty"

/* A warm kernel maps files of its zygote's mounts, which a restore must open for it. This file
 * lists them: CRIU's name for one, NUL, one of these letters, a path, NUL. */
#define BORROWED_LIST "borrowed"
#define BORROWED_FROM_TEMPLATE 'T'
#define BORROWED_FROM_TOOLS 'A'

struct survey {
    struct criu *criu;
    struct manifest *manifest;
    struct buffer borrowed;
    int *mount_ids;
    size_t mount_count;
    dev_t tools_device;
    struct process *processes;
    size_t process_count;
};

/* In this order. They add to `criu`, `manifest` and `borrowed`. A process that cannot be saved is
 * -ENOTSUP, or -EAGAIN if it may be just passing through such a state. */
int survey_mounts(struct survey *survey, pid_t guest_pid, struct error *err);
int survey_processes(struct survey *survey, struct error *err);

struct process {
    pid_t pid, parent, tracer; /* as the host sees them */
    pid_t inner_pid, inner_session;
    uint64_t mapped_kb, anonymous_kb;
    char name[64];
};

bool process_read(pid_t pid, struct process *ret_process);
/* The processes of the workload, or those beside it, added to an array that is to be freed. */
int processes_list(const struct saved_task *task, bool workload, struct process **processes,
                   size_t *count, struct error *err);
int process_blame(const struct process *process, int code, const char *reason, struct error *err);
