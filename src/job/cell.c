#include "job/cell.h"

#include <errno.h>
#include <string.h>

#include "job/events.h"
#include "job/guest.h"
#include "job/lines.h"

struct cell {
    struct job_cycle *job;
    int status;
    bool ended;
};

static int emit_line(struct job_cycle *job, const char *type, struct slice text, struct error *err)
{
    _auto_buffer_ struct buffer line = BUFFER(text.len + 1);

    buffer_append(&line, text);
    if (text.len > 0 && !slice_ends_with(text, "\n"))
        buffer_append_byte(&line, '\n');
    return job_emit_output(job, type, buffer_slice(&line), err);
}

static int on_result(struct job_cycle *job, const json_t *result, struct error *err)
{
    static const char *const formats[] = {"png", "jpeg", "svg", "pdf"};

    for (size_t i = 0; i < ARRAY_SIZE(formats); i++) {
        json_t *image = json_field(result, formats[i]);
        if (!json_is_string(image))
            continue;
        image = strcmp(formats[i], "svg") == 0 ? job_base64(json_slice(image)) : json_incref(image);
        return job_emit(
            job,
            json_pack("{s:s, s:s, s:o}", "type", "image", "format", formats[i], "base64", image),
            err);
    }
    /* A script does not print the value of its last expression. */
    if (json_is_true(json_field(result, "is_main_result")) && job->request.file)
        return 0;
    return emit_line(job, "stdout", json_slice(json_field(result, "text")), err);
}

static int on_error(struct cell *cell, const json_t *error, struct error *err)
{
    struct slice name = json_slice(json_field(error, "name"));
    struct slice value = json_slice(json_field(error, "value"));
    struct slice traceback = json_slice(json_field(error, "traceback"));
    int64_t code = 0;

    cell->status = 1;
    if (!slice_is(name, "SystemExit")) {
        _auto_free_ char *summary = xasprintf("%.*s: %.*s", SLICE_ARG(name), SLICE_ARG(value));
        return emit_line(cell->job, "stderr", traceback.len ? traceback : slice_of(summary), err);
    }
    if (slice_is(value, "True"))
        return 0;
    if (value.len > 0 && !slice_is(value, "None") && !slice_is(value, "False") &&
        !slice_to_int(value, INT64_MIN, INT64_MAX, &code))
        return emit_line(cell->job, "stderr", value, err);
    cell->status = (int)(code & 0xff);
    return 0;
}

static int on_event(void *context, json_t *event, struct error *err)
{
    struct cell *cell = context;
    struct slice type = json_slice(json_field(event, "type"));

    if (slice_is(type, "stdout") || slice_is(type, "stderr"))
        return job_emit_output(cell->job, type.ptr, json_slice(json_field(event, "text")), err);
    if (slice_is(type, "result"))
        return on_result(cell->job, event, err);
    if (slice_is(type, "error"))
        return on_error(cell, event, err);
    if (slice_is(type, "end_of_execution"))
        cell->ended = true;
    return 0;
}

int job_cell_run(struct job_cycle *job, struct slice code, struct error *err)
{
    _auto_json_ json_t *request = json_pack("{s:s, s:s%}", "language", job->request.language->name,
                                            "code", code.ptr ?: "", code.len);
    if (!request)
        return fail(err, -EINVAL, "the code must be UTF-8");

    _auto_guest_reply_ struct guest_reply reply = NO_GUEST_REPLY;
    _auto_free_ char *body = json_to_text(request);
    const struct guest_call call = {"POST", "/execute", .body = slice_of(body),
                                    .for_interpreter = true};
    struct cell cell = {job};
    struct event_lines lines = {on_event, &cell, BUFFER(GUEST_REPLY_MAX), .is_flat = true};
    struct slice piece;

    int r = guest_send(job, &call, &reply, err);
    while (r == 0 && (r = guest_read(job, &reply, &piece, err)) > 0)
        r = event_lines_receive(&lines, piece, err);
    buffer_free(&lines.pending);
    if (r == 0 && !cell.ended && cell.status == 0)
        return fail(err, -ECONNRESET, "the sandbox did not report the end of the code");
    return r < 0 ? r : cell.status;
}
