/* Tools that run something, and fit its output into a model's context. */
#include <errno.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/encoding.h"
#include "job/cell.h"
#include "job/command.h"
#include "job/events.h"
#include "job/guest.h"
#include "mcp/tool.h"
#include "sandbox/request.h"

#define HEAD_MAX (24 * KIB)
#define TAIL_MAX (8 * KIB)
#define IMAGES_MAX 8
#define IMAGE_MAX (4 * MIB) /* in base64 */
#define KILL_MS 5000

/* The start and the end of a stream; an error is usually at the end. */
struct excerpt {
    struct buffer head, tail;
    size_t total;
};

struct program {
    struct excerpt out, err;
    json_t *images; /* pairs of a media type and base64 */
    size_t images_left_out;
    int64_t pid;
};

static void excerpt_add(struct excerpt *excerpt, struct slice bytes)
{
    struct slice taken;

    excerpt->total += bytes.len;
    slice_take(&bytes, MIN(bytes.len, HEAD_MAX - excerpt->head.len), &taken);
    buffer_append(&excerpt->head, taken);

    slice_take(&bytes, bytes.len - MIN(bytes.len, TAIL_MAX), &taken);
    if (excerpt->tail.len + bytes.len > TAIL_MAX)
        buffer_consume(&excerpt->tail, excerpt->tail.len + bytes.len - TAIL_MAX);
    buffer_append(&excerpt->tail, bytes);
}

static void add_excerpt(struct tool_call *call, const char *title, struct excerpt *excerpt)
{
    size_t left_out = excerpt->total - excerpt->head.len - excerpt->tail.len;
    _auto_buffer_ struct buffer text = BUFFER(2 * HEAD_MAX);

    buffer_append(&text, slice_of(title));
    buffer_append(&text, buffer_slice(&excerpt->head));
    if (left_out)
        buffer_printf(&text, "\n[%zu bytes left out]\n", left_out);
    buffer_append(&text, buffer_slice(&excerpt->tail));
    if (excerpt->total)
        tool_add_text(call, buffer_slice(&text));
    buffer_free(&excerpt->head);
    buffer_free(&excerpt->tail);
}

/* Models take only some formats, and a client refuses a whole result for one broken image. */
static void take_image(struct program *program, const json_t *event)
{
    struct slice format = json_slice(json_field(event, "format"));
    struct slice base64 = json_slice(json_field(event, "base64"));
    _auto_buffer_ struct buffer bytes = BUFFER(IMAGE_MAX);

    if ((slice_is(format, "png") || slice_is(format, "jpeg")) && base64.len <= IMAGE_MAX &&
        json_array_size(program->images) < IMAGES_MAX && base64_decode(&bytes, slice_trim(base64)))
        json_array_append_new(program->images,
                              json_pack("[o, o]", json_sprintf("image/%s", format.ptr),
                                        job_base64(buffer_slice(&bytes))));
    else
        program->images_left_out++;
}

static void take_event(void *context, const json_t *event)
{
    struct program *program = context;
    struct slice type = json_slice(json_field(event, "type"));

    if (slice_is(type, "image"))
        take_image(program, event);
    else
        excerpt_add(slice_is(type, "stdout") ? &program->out : &program->err,
                    json_slice(json_field(event, "text")));
}

static int begin(struct tool_call *call, struct program *program, struct error *err)
{
    int64_t timeout_s = TOOL_DEFAULT_TIMEOUT_S;

    if (sandbox_read_timeout(call->arguments, "timeout", &call->job->team, &timeout_s, err) < 0 ||
        tool_use_sandbox(call, timeout_s ?: TOOL_DEFAULT_TIMEOUT_S, err) < 0)
        return err->code;

    const struct excerpt empty = {BUFFER(HEAD_MAX), BUFFER(TAIL_MAX)};
    *program = (struct program){empty, empty, json_array()};
    call->take_event = take_event;
    call->context = program;
    return 0;
}

/* What it printed is of use also when `status` is a failure of ours, such as the timeout. */
static int conclude(struct tool_call *call, struct program *program, int status)
{
    _auto_json_ json_t *images = program->images;
    json_t *image;
    size_t i;

    call->take_event = NULL;
    add_excerpt(call, "", &program->out);
    add_excerpt(call, "[stderr]\n", &program->err);
    json_array_foreach (images, i, image)
        tool_add_image(call, json_string_value(json_array_get(image, 0)),
                       json_incref(json_array_get(image, 1)));
    if (program->images_left_out)
        tool_say(call, "[%zu images left out: a call shows %d, as PNG or JPEG of at most 3 MiB]",
                 program->images_left_out, IMAGES_MAX);
    call->has_failed = status > 0;
    return status;
}

static int run_code(struct tool_call *call, struct error *err)
{
    const struct job_language *language =
        job_language_find(tool_text(call, "language") ?: "python");
    struct program program = {0};

    if (!language || language == job_executable)
        return fail(err, -EINVAL, "'language' must be " JOB_LANGUAGE_NAMES);
    if (begin(call, &program, err) < 0)
        return err->code;

    call->job->request.language = language;
    return conclude(call, &program,
                    job_cell_run(call->job, slice_of(tool_text(call, "code")), err));
}

static struct program *program_of(const struct job_cycle *job)
{
    return ((struct tool_call *)job->audience->context)->context;
}

/* This is the one place where a command's pid is told. */
static int note_pid(struct job_cycle *job, int64_t pid, struct error *err)
{
    (void)err;
    program_of(job)->pid = pid;
    return 0;
}

/* Unlike a cell, a command goes on when its client leaves. */
static void kill_command(struct tool_call *call, int64_t pid)
{
    struct error ignored;

    call->is_tidying_up = true;
    call->job->deadline = deadline_in(KILL_MS);
    guest_rpc(
        call->job, "/process.Process/SendSignal", false,
        json_pack("{s:{s:I}, s:s}", "process", "pid", (json_int_t)pid, "signal", "SIGNAL_SIGKILL"),
        NULL, &ignored);
}

static int run_command(struct tool_call *call, struct error *err)
{
    _auto_json_ json_t *args =
        json_pack("[s, s]", tool_text(call, "cwd") ?: ".", tool_text(call, "command") ?: "");
    const struct job_command command = {
        .script = "cd -- \"$1\" && exec bash -c \"$2\" </dev/null",
        .args = args,
        .supply_input = note_pid,
    };
    struct program program = {0};

    if (begin(call, &program, err) < 0)
        return err->code;

    int status = conclude(call, &program, job_command_run(call->job, &command, err));
    if (status > 0)
        tool_say(call, "[exit status %d]", status);
    if (status < 0 && program.pid)
        kill_command(call, program.pid);
    return status;
}

#define TIMEOUT_PARAMETER {"timeout", "integer", "Seconds until it is stopped; 120 by default"}

const struct tool program_tools[] = {
    {
        .name = "run_code",
        .description = "Run code in the session's sandbox, as a notebook cell. Variables and files "
                       "stay between calls. Returns what it printed, the value of its last "
                       "expression, and charts as images. Python has pandas, numpy and matplotlib.",
        .run = run_code,
        .parameters = {{"code", "string", "The code", true},
                       {"language", "string", JOB_LANGUAGE_NAMES "; python by default"},
                       TIMEOUT_PARAMETER},
    },
    {
        .name = "run_command",
        .description = "Run a bash command in the session's sandbox, such as `pip install X`. "
                       "Returns its output, and its exit status unless that is 0.",
        .run = run_command,
        .parameters = {{"command", "string", "The command line", true},
                       {"cwd", "string", "The folder to run it in; the home folder by default"},
                       TIMEOUT_PARAMETER},
    },
    {0},
};
