#include "cli/task/progress.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "cli/client/output.h"
#include "model/sse.h"
#include "task/task.h"

#define RECONNECT_MS 30000
#define RECONNECT_PAUSE_MS 200

struct progress {
    bool json, is_live, ended;
    bool is_in_line;    /* standard error has an unfinished one */
    struct buffer said; /* by the model, in this step */
    int64_t count;
    struct sse_reader reader;
};

static struct slice text_of(const json_t *event, const char *key)
{
    return json_slice(json_field(event, key));
}

/* Untrusted text, which keeps its lines and tabs but cannot steer a terminal. */
static void print_text(FILE *file, struct slice text)
{
    while (text.len > 0) {
        size_t length = 0;
        struct slice part, end;

        while (length < text.len && text.ptr[length] != '\n' && text.ptr[length] != '\t' &&
               text.ptr[length] != '\r')
            length++;
        slice_take(&text, length, &part);
        _auto_free_ char *printable = output_printable(part);
        if (!slice_take(&text, 1, &end) || slice_is(end, "\r"))
            end = SLICE("");
        fprintf(file, "%s%.*s", printable, SLICE_ARG(end));
    }
}

static void show(struct progress *progress, struct slice text)
{
    print_text(stderr, text);
    if (text.len > 0)
        progress->is_in_line = !slice_ends_with(text, "\n");
}

static void end_line(struct progress *progress)
{
    if (progress->is_in_line)
        show(progress, SLICE("\n"));
}

static void remark(struct progress *progress, const char *before, struct slice text)
{
    _auto_free_ char *printable = output_printable(text);

    end_line(progress);
    fprintf(stderr, "areia: %s%s\n", before, printable);
}

static void show_code(struct progress *progress, const json_t *event)
{
    struct slice code = slice_trim(text_of(event, "code"));
    bool was_said = memmem(buffer_text(&progress->said), progress->said.len, code.ptr, code.len);

    if (!progress->is_live)
        show(progress, buffer_slice(&progress->said));
    buffer_clear(&progress->said);
    end_line(progress);
    fprintf(stderr, "areia: step %" JSON_INTEGER_FORMAT "\n",
            json_integer_value(json_field(event, "step")));
    for (struct slice line; !was_said && slice_take_field(&code, '\n', &line);) {
        show(progress, SLICE("  | "));
        show(progress, line);
        end_line(progress);
    }
}

static void show_event(struct progress *progress, const json_t *event)
{
    struct slice type = text_of(event, "type"), text = text_of(event, "text");

    if (slice_is(type, "step")) {
        end_line(progress);
        buffer_clear(&progress->said);
    } else if (slice_is(type, "text")) {
        buffer_append(&progress->said, text);
        show(progress, progress->is_live ? text : SLICE(""));
    } else if (slice_is(type, "code")) {
        show_code(progress, event);
    } else if (slice_is(type, "stdout") || slice_is(type, "stderr")) {
        show(progress, text);
    } else if (slice_is(type, "notice")) {
        remark(progress, "", text);
    } else if (slice_is(type, "install")) {
        remark(progress, "installing with ", text_of(event, "manager"));
    } else if (slice_is(type, "model")) {
        _auto_free_ char *line = xasprintf("%.*s: %.*s", SLICE_ARG(text_of(event, "model")),
                                           SLICE_ARG(text_of(event, "reason")));
        remark(progress, "model ", slice_of(line));
    } else if (slice_is(type, "answer") && !progress->is_live) {
        end_line(progress);
        print_text(stdout, slice_trim(text));
        putchar('\n');
        fflush(stdout);
    }
}

static int take_event(struct progress *progress, struct slice data, struct error *err)
{
    _auto_json_ json_t *event = NULL;

    if (json_parse_object(data, &event, err) < 0)
        return fail_context(err, "an event is malformed");
    progress->count++;
    progress->ended = slice_is(text_of(event, "type"), "end");
    if (progress->json)
        return output_json(json_incref(event), err);
    show_event(progress, event);
    return 0;
}

static int receive(void *context, struct slice piece, struct error *err)
{
    struct progress *progress = context;
    struct slice data;
    int r;

    while ((r = sse_next(&progress->reader, &piece, &data)) > 0)
        if (take_event(progress, data, err) < 0)
            return err->code;
    return r < 0 ? fail(err, r, "an event is too large") : 0;
}

static int attach(struct remote *remote, const char *id, struct progress *progress,
                  struct error *err)
{
    _auto_free_ char *rest = xasprintf("/events?after=%" PRId64, progress->count);
    _auto_free_ char *path = remote_path(TASKS_PATH "/", id, rest);

    progress->reader = SSE_READER(REMOTE_REPLY_MAX);
    int r =
        remote_perform(remote,
                       &(struct remote_call){"GET", path, .receive = receive, .context = progress,
                                             .endless = !remote_caught_signal()},
                       err);
    sse_reader_free(&progress->reader);
    if (progress->ended)
        return 0;
    return r < 0 ? r : fail(err, -ECONNRESET, "the server did not report the end of the task");
}

static int attach_again_and_again(struct remote *remote, const char *id, struct progress *progress,
                                  struct error *err)
{
    int signal_before = remote_caught_signal();

    for (int64_t deadline = NO_DEADLINE;; clock_sleep_ms(RECONNECT_PAUSE_MS)) {
        int64_t count = progress->count;

        if (remote_caught_signal() != signal_before)
            return fail(err, -EINTR, "interrupted");
        int r = attach(remote, id, progress, err);
        if (deadline == NO_DEADLINE || progress->count > count)
            deadline = deadline_in(RECONNECT_MS);
        if (r != -ECONNRESET && r != -ECONNREFUSED)
            return r;
        if (clock_now_ms() > deadline)
            return fail_context(err, "lost task %s", id);
    }
}

int progress_follow(struct remote *remote, const char *id, bool json, bool cancels,
                    struct error *err)
{
    struct progress progress = {json, isatty(STDOUT_FILENO) && isatty(STDERR_FILENO),
                                .said = BUFFER(REMOTE_REPLY_MAX)};
    _auto_free_ char *cancel_path = remote_path(TASKS_PATH "/", id, "/cancel");
    const struct remote_call cancel = {"POST", cancel_path};
    struct error ignored;

    int r = remote_caught_signal() ? -EINTR : attach_again_and_again(remote, id, &progress, err);
    if (r == -EPIPE && cancels)
        remote_perform(remote, &cancel, &ignored);
    if (r == -EINTR && cancels) {
        remark(&progress, "", SLICE("cancelling"));
        r = remote_perform(remote, &cancel, err)
                ?: attach_again_and_again(remote, id, &progress, err);
    }
    end_line(&progress);
    buffer_free(&progress.said);
    return r;
}
