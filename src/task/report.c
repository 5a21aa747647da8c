/* Turns what the job reports into the task's events, within bounds. */
#include <errno.h>
#include <string.h>

#include "base/clock.h"
#include "task/bell.h"
#include "task/run.h"

#define SHOWN_MAX (16 * MIB)
#define SHOWN_PER_CELL (256 * KIB)
#define EVENT_OVERHEAD 100
#define IMAGE_MAX (4 * MIB) /* in base64; providers refuse more than 5 MB */
#define IMAGES_PER_STEP 4
#define CANCEL_CHECK_MS 100

int task_emit(struct task_run *run, json_t *event, struct error *err)
{
    _auto_json_ json_t *owned = event;

    if (history_put_json(&run->tasks->history, &run->ref, PART_EVENT, run->event_count + 1, owned,
                         err) < 0)
        return err->code;
    run->event_count++;
    bell_ring(run->ref.id);
    return 0;
}

static int emit_notice(struct task_run *run, const char *text, struct error *err)
{
    return task_emit(run, json_pack("{s:s, s:s}", "type", "notice", "text", text), err);
}

static int show(struct task_run *run, json_t *event, size_t size, struct error *err)
{
    if (run->shown_bytes > SHOWN_MAX)
        return 0;
    run->shown_bytes += size + EVENT_OVERHEAD;
    return run->shown_bytes > SHOWN_MAX
               ? emit_notice(run, "no more of this task's output is shown", err)
               : task_emit(run, json_incref(event), err);
}

static int take_output(struct task_run *run, json_t *event, bool is_stdout, struct error *err)
{
    struct slice text = json_slice(json_field(event, "text"));

    if (run->capture) {
        buffer_append(run->capture, is_stdout ? text : SLICE(""));
        return 0;
    }
    if (run->excerpt) {
        if (run->excerpt->total <= SHOWN_PER_CELL &&
            run->excerpt->total + text.len > SHOWN_PER_CELL &&
            emit_notice(run, "no more of this cell's output is shown", err) < 0)
            return err->code;
        excerpt_add(run->excerpt, text);
        if (run->excerpt->total > SHOWN_PER_CELL)
            return 0;
    }
    json_object_del(event, "base64");
    return show(run, event, text.len, err);
}

static bool is_picture(const json_t *image)
{
    static const char alphabet[] =
        "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/=";
    struct slice format = json_slice(json_field(image, "format"));
    struct slice text = json_slice(json_field(image, "base64"));

    /* The signatures of the two formats: a provider refuses the whole call for a false image. */
    return slice_starts_with(text, slice_is(format, "png") ? "iVBORw0KGg" : "/9j/") &&
           (slice_is(format, "png") || slice_is(format, "jpeg")) && text.len <= IMAGE_MAX &&
           strspn(text.ptr, alphabet) == text.len;
}

static int take_image(struct task_run *run, json_t *event, struct error *err)
{
    if (!run->excerpt)
        return 0;
    excerpt_add(run->excerpt, SLICE("[an image]\n"));
    if (is_picture(event)) {
        if (run->images_step != run->step)
            json_array_clear(run->images);
        run->images_step = run->step;
        if (json_array_size(run->images) < IMAGES_PER_STEP)
            json_array_append(run->images, event);
    }
    return show(run, event, json_slice(json_field(event, "base64")).len, err);
}

/* `result` is that of results_begin() or results_add(). */
static int announce_if_whole(struct task_run *run, int result, struct error *err)
{
    if (result <= 0)
        return result;
    if (!run->results.is_kept && !run->job.request.workspace)
        return fail(err, -EFBIG, "a task without a workspace keeps only %d MiB", RESULTS_KEPT_MB);
    return task_emit(run, json_incref(run->results.file), err);
}

static int take_event(void *context, json_t *event, struct error *err)
{
    struct task_run *run = context;
    struct slice type = json_slice(json_field(event, "type"));

    if (slice_is(type, "stdout") || slice_is(type, "stderr"))
        return take_output(run, event, slice_is(type, "stdout"), err);
    if (slice_is(type, "image"))
        return take_image(run, event, err);
    if (slice_is(type, "file"))
        return announce_if_whole(run, results_begin(&run->results, event, err), err);
    return task_emit(run, json_incref(event), err);
}

static int take_data(void *context, struct slice bytes, struct error *err)
{
    struct task_run *run = context;

    return announce_if_whole(run, results_add(&run->results, bytes, err), err);
}

/* The request to cancel is in the store, so any gateway can take it. */
static int check_in(void *context, struct error *err)
{
    struct task_run *run = context;

    if (run->is_winding_up)
        return 0;
    if (!run->is_cancelled && clock_now_ms() >= run->next_cancel_check) {
        run->is_cancelled = history_is_cancelled(&run->tasks->history, &run->ref);
        run->next_cancel_check = deadline_in(CANCEL_CHECK_MS);
    }
    return run->is_cancelled ? fail(err, -ECANCELED, "the task was cancelled") : 0;
}

struct job_audience task_audience(struct task_run *run)
{
    return (struct job_audience){take_event, take_data, check_in, run};
}
