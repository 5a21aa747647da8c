#include "cli/job/watcher.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/encoding.h"
#include "base/fd.h"
#include "base/file.h"
#include "cli/job/order.h"
#include "job/lines.h"
#include "job/request.h"

#define IMAGES_MAX 1000
#define IMAGE_BYTES_MAX (1024 * MIB)

static struct slice text_of(const json_t *event, const char *key)
{
    return json_slice(json_field(event, key));
}

static int on_start(struct watcher *watcher, json_t *event, struct error *err)
{
    slice_copy(text_of(event, "workspace"), watcher->workspace, sizeof watcher->workspace);
    if (session_read_sandbox(watcher->remote, event, &watcher->sandbox, err) < 0)
        return err->code;
    json_object_del(event, "envdAccessToken");
    return watcher->output.json ? output_json(json_incref(event), err) : 0;
}

static int on_install(struct watcher *watcher, json_t *event, struct error *err)
{
    (void)err;
    if (!watcher->output.json && isatty(STDERR_FILENO))
        fprintf(stderr, "areia: installing with %.*s\n", SLICE_ARG(text_of(event, "manager")));
    return 0;
}

static int on_process(struct watcher *watcher, json_t *event, struct error *err)
{
    input_stop(take_ptr(&watcher->input));
    return input_start(&watcher->sandbox, json_integer_value(json_field(event, "pid")),
                       STDIN_FILENO, false, &watcher->input, err);
}

static int on_output(struct watcher *watcher, json_t *event, struct error *err)
{
    struct slice exact = text_of(event, "base64");
    _auto_buffer_ struct buffer bytes = BUFFER(exact.len);

    base64_decode(&bytes, exact);
    return (slice_is(text_of(event, "type"), "stderr") ? output_stderr : output_stdout)(
        &watcher->output, bytes.len ? buffer_slice(&bytes) : text_of(event, "text"), err);
}

static int on_notice(struct watcher *watcher, json_t *event, struct error *err)
{
    _auto_free_ char *text = output_printable(text_of(event, "text"));

    if (watcher->output.json)
        return output_json(json_incref(event), err);
    fprintf(stderr, "areia: %s\n", text);
    return 0;
}

/* The name is ours, and is never that of a file which exists. Returns the descriptor. */
static int create_image(struct watcher *watcher, struct slice format, char **ret_path,
                        struct error *err)
{
    if (format.len == 0 || strspn(format.ptr, "abcdefghijklmnopqrstuvwxyz") != format.len)
        return fail(err, -EBADMSG, "the sandbox sent a malformed image");

    int r = directory_make(watcher->image_folder, 0755, err);
    while (r == 0) {
        _auto_free_ char *path = xasprintf("%s/figure-%u.%s", watcher->image_folder,
                                           ++watcher->image_number, format.ptr);
        int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
        if (fd >= 0) {
            *ret_path = take_ptr(&path);
            return fd;
        }
        if (errno != EEXIST)
            r = fail_errno(err, "create %s", path);
    }
    return r;
}

static int on_image(struct watcher *watcher, json_t *event, struct error *err)
{
    struct slice text = text_of(event, "base64");
    _auto_buffer_ struct buffer bytes = BUFFER(text.len);
    _auto_free_ char *path = NULL;

    if (!base64_decode(&bytes, text))
        return fail(err, -EBADMSG, "the sandbox sent a malformed image");
    watcher->image_bytes += bytes.len;
    if (++watcher->image_count > IMAGES_MAX || watcher->image_bytes > IMAGE_BYTES_MAX)
        return fail(err, -EFBIG, "the code showed more than %d images or %zu MiB of them",
                    IMAGES_MAX, IMAGE_BYTES_MAX / MIB);

    _auto_close_ int fd = create_image(watcher, text_of(event, "format"), &path, err);
    if (fd < 0)
        return fd;
    int r = fd_write_all(fd, buffer_slice(&bytes), NO_DEADLINE);
    if (r < 0)
        return fail_code(err, r, "write %s", path);

    if (watcher->output.json)
        return output_json(
            json_pack("{s:s, s:o}", "type", "image", "path", json_from_bytes(slice_of(path))), err);
    fprintf(stderr, "areia: saved %s\n", path);
    return 0;
}

/* One output that cannot land does not cost the others, nor the workspace its copy. */
static int on_landing(struct watcher *watcher, json_t *event, struct error *err)
{
    if (!watcher->out_folder || landing_take(watcher->landing, event, err) == 0)
        return 0;

    _auto_free_ char *cause = output_printable(slice_of(err->message));
    if (watcher->failure.code == 0)
        fail(&watcher->failure, -EIO, "--out: %s", cause);
    else
        fprintf(stderr, "areia: --out: %s\n", cause);
    return 0;
}

static int on_file(struct watcher *watcher, json_t *event, struct error *err)
{
    watcher->file_count++;
    if (watcher->output.json && output_json(json_incref(event), err) < 0)
        return err->code;
    return on_landing(watcher, event, err);
}

static void report_outputs(const struct watcher *watcher)
{
    const char *plural = watcher->file_count == 1 ? "" : "s";

    if (watcher->out_folder)
        fprintf(stderr, "areia: saved %zu file%s in %s\n", watcher->file_count, plural,
                watcher->out_folder);
    if (*watcher->workspace)
        fprintf(stderr, "areia: saved %zu file%s in workspace %s\n", watcher->file_count, plural,
                watcher->workspace);
    else if (!watcher->out_folder)
        fprintf(stderr, "areia: discarded %zu output file%s; see --out\n", watcher->file_count,
                plural);
}

static int on_end(struct watcher *watcher, json_t *event, struct error *err)
{
    _auto_free_ char *message = output_printable(text_of(event, "error"));

    (void)err;
    watcher->ended = true;
    watcher->status = (int)(json_integer_value(json_field(event, "code")) & 0xff);

    bool timed_out = *message && watcher->status == EXIT_TIMED_OUT;
    if (watcher->failure.code < 0 && *message)
        fprintf(stderr, "areia: %s\n", message);
    else if (*message)
        fail(&watcher->failure, timed_out ? -ETIME : -EIO, "%s%s", message,
             timed_out ? "; see --timeout" : "");
    if (watcher->file_count > 0 && !watcher->output.json && watcher->failure.code != -EIO)
        report_outputs(watcher);
    return 0;
}

static int on_event(void *context, json_t *event, struct error *err)
{
    static const struct {
        const char *type;
        int (*handle)(struct watcher *watcher, json_t *event, struct error *err);
    } handlers[] = {
        {"start", on_start},   {"install", on_install}, {"process", on_process},
        {"stdout", on_output}, {"stderr", on_output},   {"notice", on_notice},
        {"image", on_image},   {"folder", on_landing},  {"file", on_file},
        {"data", on_landing},  {"exit", on_end},
    };

    for (size_t i = 0; i < ARRAY_SIZE(handlers); i++)
        if (slice_is(text_of(event, "type"), handlers[i].type))
            return handlers[i].handle(context, event, err);
    return 0;
}

static int receive(void *lines, struct slice piece, struct error *err)
{
    return event_lines_receive(lines, piece, err);
}

int watcher_follow(struct watcher *watcher, const json_t *request, const char *const *paths,
                   struct error *err)
{
    struct event_lines lines = {on_event, watcher, BUFFER(2 * REMOTE_REPLY_MAX)};
    const struct remote_call call = {"POST", JOB_PATH, .receive = receive, .context = &lines,
                                     .endless = true};

    int r = order_submit(watcher->remote, call, request, paths, err);
    input_stop(take_ptr(&watcher->input));
    buffer_free(&lines.pending);

    if (r < 0)
        return r;
    if (!watcher->ended)
        return fail(err, -ECONNRESET, "the server did not report the end of the job");
    *err = watcher->failure;
    return err->code ?: watcher->status;
}
