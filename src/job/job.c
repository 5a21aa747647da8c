#include "job/job.h"

#include <errno.h>
#include <inttypes.h>

#include "base/clock.h"
#include "job/command.h"
#include "job/events.h"
#include "job/stages.h"
#include "sandbox/lifecycle.h"

/* The sandbox outlives the program's deadline, or its outputs would be wiped with it. */
#define GRACE_S 30
#define COLLECTION_S 600
#define STOP_MS 10000

#define STATUS_TIMED_OUT 124
#define STATUS_OWN_FAILURE 125

int job_explain(struct job_cycle *job, struct error *err)
{
    if (err->code == -ECANCELED)
        return err->code;
    if (err->code == -ETIME)
        return fail(err, -ETIME, "the job was stopped at its timeout of %" PRId64 " s",
                    job->request.timeout_s);

    enum end_cause cause = sandbox_end_cause(job->sandboxes, slice_of(job->sandbox->id));
    return cause == END_NONE ? err->code : fail_sandbox_gone(err, job->sandbox->id, cause);
}

int job_prepare(struct job_cycle *job, struct error *err)
{
    if (job_launch(job, job->request.timeout_s + GRACE_S, err) < 0)
        return err->code;

    job->deadline = deadline_in(job->request.timeout_s * 1000);
    if (job_place_inputs(job, err) == 0)
        return 0;
    return job_explain(job, err) == -ETIME
               ? fail(err, -EINVAL, "%s, before its inputs were in", err->message)
               : err->code;
}

/* So that the outputs hold still. A workload that has used up its processes can prevent this, and
 * then spoils only its own files. */
static void stop_workload(struct job_cycle *job)
{
    struct buffer nowhere = BUFFER(0);
    const struct job_command kill_all = {"kill -KILL -1", .as_root = true, .is_bare = true,
                                         .stdout_buffer = &nowhere, .stderr_buffer = &nowhere};
    struct error ignored;

    job->deadline = deadline_in(STOP_MS);
    job_command_run(job, &kill_all, &ignored);
    buffer_free(&nowhere);
}

int job_wind_up(struct job_cycle *job, struct error *err)
{
    sandbox_set_saving(job->sandbox, SAVING_NOW);
    if (sandbox_set_timeout(job->sandboxes, job->sandbox, COLLECTION_S, TIMEOUT_REPLACE, err) < 0)
        return err->code;

    stop_workload(job);
    job->deadline = deadline_in(INT64_C(1000) * COLLECTION_S);
    int r = job_collect_outputs(job, err);
    if (r == -ETIME)
        return fail(err, -EIO, "the outputs were not all copied within %d s", COLLECTION_S);
    return r < 0 ? job_explain(job, err) : 0;
}

static int work(struct job_cycle *job, struct error *err)
{
    const struct job_request *request = &job->request;
    bool client_takes_part = request->has_stdin || request->keeps_sandbox;

    if (job_emit(job,
                 json_pack("{s:s, s:s, s:s*, s:s*}", "type", "start", "sandboxID", job->sandbox->id,
                           "workspace", request->workspace ? job->workspace.name : NULL,
                           "envdAccessToken",
                           client_takes_part ? job->sandbox->access_token : NULL),
                 err) < 0)
        return err->code;

    int r = job_install_packages(job, err) ?: job_run_program(job, err);
    return r < 0 ? job_explain(job, err) : r;
}

static void conclude(struct job_cycle *job, int result, const struct error *failure)
{
    int status = result >= 0 ? result : result == -ETIME ? STATUS_TIMED_OUT : STATUS_OWN_FAILURE;
    struct error ignored;

    job_emit(job,
             json_pack("{s:s, s:i, s:o*}", "type", "exit", "code", status, "error",
                       result < 0 ? json_from_bytes(slice_of(failure->message)) : NULL),
             &ignored);
}

void job_perform(struct job_cycle *job)
{
    struct error err, collection;

    /* A client may stop reading for a while, as a pager makes it. */
    job->exchange->stall_ms = (job->request.timeout_s + GRACE_S) * 1000;
    http_start(job->exchange, 200, "application/x-ndjson", HTTP_CHUNKED);

    int r = work(job, &err);
    if (r != -ECANCELED && r != -ESRCH && job_wind_up(job, &collection) < 0) {
        if (r < 0)
            fail_context(&collection, "%s", err.message);
        err = collection;
        r = collection.code;
    }

    /* Whoever sees the last event may count on the sandbox being gone. */
    if (job->request.keeps_sandbox && r != -ECANCELED) {
        sandbox_set_saving(job->sandbox, SAVING_NONE);
        sandbox_release(&job->sandbox);
        job->sandbox = NULL;
    }
    job_dispose(job);
    conclude(job, r, &err);
}

void job_dispose(struct job_cycle *job)
{
    _auto_sandbox_ struct sandbox *sandbox = take_ptr(&job->sandbox);

    json_decref(take_ptr(&job->input_names));
    if (sandbox)
        sandbox_dispose(job->sandboxes, sandbox);
}
