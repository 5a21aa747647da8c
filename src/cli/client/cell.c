#include "cli/client/cell.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "base/clock.h"
#include "base/encoding.h"
#include "base/fd.h"
#include "base/file.h"
#include "cli/client/session.h"

#define IMAGES_MAX 1000
#define IMAGE_BYTES_MAX (1024 * MIB)

struct execution {
    const struct cell *cell;
    struct buffer pending;
    unsigned image_count, image_number;
    size_t image_bytes;
    int status;
    bool ended;
};

/* The name is ours, and is never that of a file which exists. Returns the descriptor. */
static int create_image(struct execution *execution, const char *extension, char **ret_path,
                        struct error *err)
{
    const char *folder = execution->cell->image_folder;

    int r = directory_make(folder, 0755, err);
    while (r == 0) {
        _auto_free_ char *path =
            xasprintf("%s/figure-%u.%s", folder, ++execution->image_number, extension);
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

static int save_image(struct execution *execution, const char *format, struct slice text,
                      struct error *err)
{
    _auto_buffer_ struct buffer bytes = BUFFER(text.len);
    _auto_free_ char *path = NULL;

    if (!(strcmp(format, "svg") == 0 ? buffer_append : base64_decode)(&bytes, text))
        return fail(err, -EBADMSG, "the sandbox sent a malformed image");
    execution->image_bytes += bytes.len;
    if (++execution->image_count > IMAGES_MAX || execution->image_bytes > IMAGE_BYTES_MAX)
        return fail(err, -EFBIG, "the code showed more than %d images or %zu MiB of them",
                    IMAGES_MAX, IMAGE_BYTES_MAX / MIB);

    _auto_close_ int fd = create_image(execution, format, &path, err);
    if (fd < 0)
        return fd;
    int r = fd_write_all(fd, buffer_slice(&bytes), NO_DEADLINE);
    if (r < 0)
        return fail_code(err, r, "write %s", path);

    if (execution->cell->output.json)
        return output_json(
            json_pack("{s:s, s:o}", "type", "image", "path", json_from_bytes(slice_of(path))), err);
    fprintf(stderr, "areia: saved %s\n", path);
    return 0;
}

static int print_line(int (*print)(const struct output *, struct slice, struct error *),
                      const struct output *output, struct slice text, struct error *err)
{
    _auto_buffer_ struct buffer line = BUFFER(text.len + 1);

    buffer_append(&line, text);
    if (text.len > 0 && !slice_ends_with(text, "\n"))
        buffer_append_byte(&line, '\n');
    return print(output, buffer_slice(&line), err);
}

static int on_result(struct execution *execution, const json_t *result, struct error *err)
{
    static const char *const formats[] = {"png", "jpeg", "svg", "pdf"};
    const struct cell *cell = execution->cell;

    for (size_t i = 0; i < ARRAY_SIZE(formats); i++)
        if (json_field(result, formats[i]))
            return save_image(execution, formats[i], json_slice(json_field(result, formats[i])),
                              err);
    if (json_is_true(json_field(result, "is_main_result")) && !cell->prints_value)
        return 0;
    return print_line(output_stdout, &cell->output, json_slice(json_field(result, "text")), err);
}

static int on_error(struct execution *execution, const json_t *error, struct error *err)
{
    struct slice name = json_slice(json_field(error, "name"));
    struct slice value = json_slice(json_field(error, "value"));
    struct slice traceback = json_slice(json_field(error, "traceback"));
    const struct output *output = &execution->cell->output;
    int64_t code = 0;

    execution->status = 1;
    if (!slice_is(name, "SystemExit")) {
        _auto_free_ char *summary = xasprintf("%.*s: %.*s", SLICE_ARG(name), SLICE_ARG(value));
        return print_line(output_stderr, output, traceback.len ? traceback : slice_of(summary),
                          err);
    }
    if (slice_is(value, "True"))
        return 0;
    if (value.len > 0 && !slice_is(value, "None") && !slice_is(value, "False") &&
        !slice_to_int(value, INT64_MIN, INT64_MAX, &code))
        return print_line(output_stderr, output, value, err);
    execution->status = (int)(code & 0xff);
    return 0;
}

static int on_line(struct execution *execution, struct slice line, struct error *err)
{
    _auto_json_ json_t *event = NULL;

    if (json_parse_object(line, &event, err) < 0)
        return fail_context(err, "the sandbox sent a malformed event");

    struct slice type = json_slice(json_field(event, "type"));
    struct slice text = json_slice(json_field(event, "text"));
    if (slice_is(type, "stdout"))
        return output_stdout(&execution->cell->output, text, err);
    if (slice_is(type, "stderr"))
        return output_stderr(&execution->cell->output, text, err);
    if (slice_is(type, "result"))
        return on_result(execution, event, err);
    if (slice_is(type, "error"))
        return on_error(execution, event, err);
    if (slice_is(type, "end_of_execution"))
        execution->ended = true;
    return 0;
}

static int receive_lines(void *context, struct slice piece, struct error *err)
{
    struct execution *execution = context;
    int r = 0;

    while (r == 0 && piece.len > 0) {
        struct slice part = piece;
        bool complete = slice_take_until(&piece, '\n', &part);

        if (!buffer_append(&execution->pending, part))
            return fail(err, -EFBIG, "the sandbox sent a result that is too large");
        if (!complete)
            break;
        r = on_line(execution, buffer_slice(&execution->pending), err);
        buffer_clear(&execution->pending);
    }
    return r;
}

int cell_run(const struct remote_sandbox *sandbox, const struct cell *cell, struct error *err)
{
    struct execution execution = {cell, BUFFER(REMOTE_REPLY_MAX)};
    _auto_json_ json_t *request = json_pack("{s:s, s:s%}", "language", cell->language, "code",
                                            cell->code.ptr, cell->code.len);
    if (!request)
        return fail(err, -EINVAL, "the code must be UTF-8");

    _auto_free_ char *body = json_to_text(request);
    const struct remote_call call = {
        "POST",
        "/execute",
        sandbox,
        PORT_INTERPRETER,
        .headers = {"Content-Type: application/json"},
        .body = slice_of(body),
        .receive = receive_lines,
        .context = &execution,
        .endless = true,
    };
    int r = remote_perform(sandbox->remote, &call, err);
    buffer_free(&execution.pending);
    if (r == 0 && !execution.ended && execution.status == 0)
        r = fail(err, -ECONNRESET, "the sandbox did not report the end of the code");
    return r < 0 ? session_explain(sandbox, err) : execution.status;
}
