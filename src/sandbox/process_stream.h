/* The client's side of E2B's process.Process/Start, without I/O. The stream may be anything. */
#pragma once

#include "base/json.h"

#define PROCESS_START_PATH "/process.Process/Start"
#define PROCESS_STREAM_TYPE "application/connect+json"

/* The caller sets the first group, and zeroes the rest. */
struct process_stream {
    int (*on_start)(void *context, int64_t pid, struct error *err);
    int (*on_output)(void *context, bool is_stderr, struct slice bytes, struct error *err);
    int (*on_signal)(void *context, struct slice cause, struct error *err);
    void *context;

    struct buffer pending;
    int64_t pid;
    bool ended;
    int status;
};

#define _auto_process_stream_ _cleanup_(process_stream_free)

int process_stream_frame_request(const json_t *request, struct buffer *frame, struct error *err);

/* Takes the next piece of the reply. -ETIME if the request's own timeout killed the process. */
int process_stream_receive(struct process_stream *stream, struct slice piece, struct error *err);
/* After the reply: the exit status, as a shell would give it, or -ECONNRESET. */
int process_stream_status(const struct process_stream *stream, struct error *err);
void process_stream_free(struct process_stream *stream);
