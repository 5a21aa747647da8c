#include "job/command.h"

#include <errno.h>

#include "job/events.h"
#include "job/guest.h"
#include "sandbox/process_stream.h"

struct running {
    struct job_cycle *job;
    const struct job_command *command;
};

static int on_start(void *context, int64_t pid, struct error *err)
{
    const struct running *running = context;

    return running->command->supply_input ? running->command->supply_input(running->job, pid, err)
                                          : 0;
}

static int on_output(void *context, bool is_stderr, struct slice bytes, struct error *err)
{
    const struct running *running = context;
    const struct job_command *command = running->command;
    struct buffer *kept = is_stderr ? command->stderr_buffer : command->stdout_buffer;

    if (!kept)
        return job_emit_output(running->job, is_stderr ? "stderr" : "stdout", bytes, err);
    buffer_append(kept, bytes);
    return 0;
}

static int on_signal(void *context, struct slice cause, struct error *err)
{
    const struct running *running = context;

    if (running->command->stderr_buffer)
        return on_output(context, true, cause, err);
    return job_notice(running->job, err, "the program ended by %.*s", SLICE_ARG(cause));
}

static int frame_request(const struct job_command *command, struct buffer *frame, struct error *err)
{
    json_t *args = json_pack("[s, s, s, s]", command->is_bare ? "--norc" : "-l", "-c",
                             command->script, "bash");

    json_array_extend(args, command->args);
    _auto_json_ json_t *request = json_pack("{s:{s:s, s:o}, s:b}", "process", "cmd", "/bin/bash",
                                            "args", args, "stdin", command->supply_input != NULL);
    return process_stream_frame_request(request, frame, err);
}

int job_command_run(struct job_cycle *job, const struct job_command *command, struct error *err)
{
    _auto_guest_reply_ struct guest_reply reply = NO_GUEST_REPLY;
    _auto_buffer_ struct buffer frame = BUFFER(2 * JOB_REQUEST_MAX);
    _auto_process_stream_ struct process_stream stream = {on_start, on_output, on_signal,
                                                          &(struct running){job, command}};
    struct slice piece;
    int r;

    if (frame_request(command, &frame, err) < 0)
        return err->code;
    const struct guest_call call = {"POST", PROCESS_START_PATH, PROCESS_STREAM_TYPE,
                                    buffer_slice(&frame), command->as_root};
    if (guest_send(job, &call, &reply, err) < 0)
        return err->code;
    while ((r = guest_read(job, &reply, &piece, err)) > 0)
        if (process_stream_receive(&stream, piece, err) < 0)
            return err->code;
    return r < 0 ? r : process_stream_status(&stream, err);
}
