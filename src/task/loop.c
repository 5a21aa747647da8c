/* The course of a task: packages, profile, steps, outputs, and the end of its sandbox. */
#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/encoding.h"
#include "base/log.h"
#include "job/cell.h"
#include "job/events.h"
#include "job/guest.h"
#include "job/stages.h"
#include "sandbox/lifecycle.h"
#include "task/conversation.h"
#include "task/run.h"

#define PROFILE_MAX (128 * KIB)
#define PROFILE_MS 60000
#define FIGURES_MS 10000
#define ESTEPS ELOOP

/* It leaves no name behind in the interpreter. A JSON array of strings is a Python list too. */
static char *profile_cell(const struct job_cycle *job)
{
    _auto_json_ json_t *names = json_array();
    const char *name;
    json_t *unused;

    json_object_foreach (job->input_names, name, unused)
        json_array_append_new(names, json_from_bytes(slice_of(name)));
    _auto_free_ char *list = json_to_text(names);
    return xasprintf("__import__('areia_kernel.tables.profile').tables.profile.report(%s, %s)",
                     list, job->request.workspace ? "'" JOB_WORKSPACE_FOLDER "'" : "None");
}

/* The task goes on without one, as the model can look for itself. */
static int make_profile(struct task_run *run, struct buffer *text, struct error *err)
{
    _auto_free_ char *code = profile_cell(&run->job);
    _auto_json_ json_t *profile = NULL;
    int64_t deadline = deadline_in(PROFILE_MS);

    run->capture = text;
    run->job.deadline = deadline < run->deadline ? deadline : run->deadline;
    int r = job_cell_run(&run->job, slice_of(code), err);
    run->job.deadline = run->deadline;
    run->capture = NULL;

    if (r < 0 && r != -ETIME)
        return r;
    if (r != 0 || text->overflowed || json_parse_request(buffer_slice(text), &profile, err) < 0) {
        buffer_clear(text);
        return job_notice(&run->job, err, "the inputs could not be profiled");
    }
    return task_emit(run, json_pack("{s:s, s:O}", "type", "profile", "profile", profile), err);
}

static int work(struct task_run *run, struct error *err)
{
    _auto_buffer_ struct buffer profile = BUFFER(PROFILE_MAX);
    int r = 1;

    if (job_install_packages(&run->job, err) < 0 || make_profile(run, &profile, err) < 0 ||
        task_add_turn(run,
                      conversation_open(run->request.prompt, buffer_slice(&profile),
                                        &run->job.request, run->request.continues != NULL),
                      err) < 0)
        return err->code;
    while (r > 0 && run->step < run->request.max_steps)
        r = task_step(run, err);
    return r > 0 ? fail(err, -ESTEPS, "the task was stopped at its limit of %" PRId64 " steps",
                        run->request.max_steps)
                 : r;
}

/* A model that only showed its chart has still made it. */
static void save_figures_if_alone(struct task_run *run)
{
    _auto_json_ json_t *listing = NULL;
    struct error ignored; /* they are in the events anyway */

    run->job.deadline = deadline_in(FIGURES_MS);
    if (json_array_size(run->images) == 0 ||
        guest_rpc(&run->job, "/filesystem.Filesystem/ListDir", true,
                  json_pack("{s:s, s:i}", "path", JOB_OUTPUT_FOLDER, "depth", 1), &listing,
                  &ignored) < 0 ||
        json_array_size(json_field(listing, "entries")) > 0)
        return;

    for (size_t i = 0; i < json_array_size(run->images); i++) {
        const json_t *image = json_array_get(run->images, i);
        struct slice text = json_slice(json_field(image, "base64"));
        _auto_guest_reply_ struct guest_reply reply = NO_GUEST_REPLY;
        _auto_buffer_ struct buffer bytes = BUFFER(text.len);
        _auto_free_ char *target = xasprintf("/files?path=" JOB_OUTPUT_FOLDER "/figure-%zu.%s",
                                             i + 1, json_string_value(json_field(image, "format")));

        if (base64_decode(&bytes, text))
            guest_send(&run->job,
                       &(struct guest_call){"POST", target, "application/octet-stream",
                                            buffer_slice(&bytes)},
                       &reply, &ignored);
    }
}

static const char *status_of(int result)
{
    switch (-result) {
    case 0:
        return "done";
    case ECANCELED:
        return "cancelled";
    case ESTEPS:
        return "step_limit";
    case ETIME:
        return "time_limit";
    case ENOCREDIT:
        return "cost_limit";
    default:
        return "failed";
    }
}

int task_conclude(const struct tasks *tasks, const struct task_ref *task, json_t *summary,
                  const char *status, const char *error, int64_t kept_bytes, struct error *err)
{
    _auto_json_ json_t *event =
        json_pack("{s:s, s:o*, s:o, s:o}", "status", status, "error",
                  error ? json_from_bytes(slice_of(error)) : NULL, "endedAt",
                  json_from_time(clock_unix_ms()), "usage", task_usage(tasks, task));

    json_object_update(summary, event);
    json_object_set_new(event, "type", json_string("end"));
    return history_conclude(&tasks->history, task, summary, event, kept_bytes, err);
}

void task_perform(struct task_run *run)
{
    struct error err, later;

    int r = work(run, &err);
    if (r == -ETIME)
        fail(&err, r, "the task was stopped at its timeout of %" PRId64 " s",
             run->job.request.timeout_s);
    else if (r < 0 && r != -ENOCREDIT)
        r = job_explain(&run->job, &err);

    /* Whatever stopped the work, what it has made is paid for. */
    run->is_winding_up = true;
    sandbox_set_saving(run->job.sandbox, SAVING_NOW);
    save_figures_if_alone(run);
    if (r != -ESRCH && job_wind_up(&run->job, &later) < 0) {
        if (r < 0)
            fail_context(&later, "%s", err.message);
        err = later;
        r = r ?: -EIO;
    }

    /* Whoever sees the last event may count on the sandbox being gone. */
    job_dispose(&run->job);
    if (task_conclude(run->tasks, &run->ref, run->summary, status_of(r), r < 0 ? err.message : NULL,
                      run->results.kept_bytes, &later) < 0)
        log_error("conclude task %s: %s", run->ref.id, later.message);
}
