/* One program in one fresh sandbox:
 *
 *     job_prepare()   the sandbox, its workspace and its inputs; a failure is still an HTTP status
 *     job_perform()   packages, the program, and its outputs; the response is a stream of events
 *     job_dispose()   the sandbox is wiped
 *
 * A task takes the place of job_perform(), and calls the steps of stages.h itself.
 *
 * The gateway parses no archive and follows no path: the sandbox unpacks the inputs, and the
 * workspace's keeper writes the outputs. */
#pragma once

#include "http/exchange.h"
#include "job/request.h"
#include "sandbox/sandbox.h"
#include "workspace/keeper.h"

/* Takes a job's events in place of its HTTP client. A failure stops the present stage. */
struct job_audience {
    int (*take_event)(void *context, json_t *event, struct error *err);
    int (*take_data)(void *context, struct slice bytes, struct error *err);
    int (*check_in)(void *context, struct error *err);
    void *context;
};

/* The caller sets the first group, and zeroes the rest. */
struct job_cycle {
    const struct instance *instance;
    struct sandboxes *sandboxes;
    struct workspaces *workspaces;
    struct team team;
    const char *key_id, *task_id; /* either may be NULL */
    struct job_request request;
    struct http_exchange *exchange;
    struct slice workspace_key;
    bool has_archive;                    /* the rest of the request's body is one */
    struct slice archive_start;          /* what has been read of it */
    const struct job_audience *audience; /* optional */

    struct sandbox *sandbox;
    struct workspace workspace;
    json_t *input_names;        /* those at the top level, as the keys of an object */
    struct keeper_visit *visit; /* while the outputs are collected */
    int64_t deadline;           /* of the present stage; passing it is -ETIME */
    int64_t next_ping;
};

int job_prepare(struct job_cycle *job, struct error *err);
void job_perform(struct job_cycle *job);
void job_dispose(struct job_cycle *job);
