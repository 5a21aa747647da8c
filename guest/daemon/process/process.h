/* A command or terminal that a client started. It runs on whether or not a client is attached. */
#pragma once

#include <jansson.h>
#include <pthread.h>
#include <stdatomic.h>

#include "daemon/job.h"
#include "daemon/process/output.h"
#include "daemon/process/wiring.h"

/* Each takes a keeper, a thread and mostly a connection from the guest's own tasks. */
#define PROCESSES_MAX 256

#define _auto_process_ _cleanup_(process_release)

struct process_spec {
    struct job_spec job; /* without descriptors; `terminal` asks for one */
    struct winsize size; /* of the terminal */
    bool with_input;     /* else it reads /dev/null */
    int64_t deadline;    /* then the job is killed */
    const char *tag;     /* may be NULL */
    json_t *config;      /* what a listing shows */
};

struct process {
    atomic_uint references;
    pid_t pid;
    json_t *config;
    bool has_terminal;
    struct job *job;
    struct output *output;
    struct wiring wiring;
    pthread_mutex_t input_lock; /* for wiring.ours[STDIN_FILENO], and the order of writes */

    int wake_fd; /* of the thread that follows the process */
    int64_t deadline;
    int64_t last_seen; /* the clock; first read before the thread starts, which a pause may delay */
    int64_t oom_kills_before;
    _Atomic enum cause stopped_for; /* why we killed it */
    atomic_bool was_asked_to_end;   /* by a signal that it may survive */
};

/* The reader is attached before the process can print anything. */
int process_start(const struct process_spec *spec, pid_t *ret_pid, struct reader **ret_reader,
                  struct error *err);

struct process *process_retain(struct process *process);
void process_release(struct process **process);

/* Reaches the whole job. After SIGKILL, it returns when that is dead and no longer listed. */
void process_signal(struct process *process, int signal);
