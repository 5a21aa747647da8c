/* A guest's streams give the same result however they are cut into pieces. */
#include <stdlib.h>
#include <sys/param.h>

#include "job/lines.h"
#include "sandbox/process_stream.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static int on_start(void *seen, int64_t pid, struct error *err)
{
    (void)err;
    buffer_printf(seen, "start %lld\n", (long long)pid);
    return 0;
}

static int on_output(void *seen, bool is_stderr, struct slice bytes, struct error *err)
{
    (void)err;
    buffer_append_byte(seen, is_stderr ? '2' : '1');
    buffer_append(seen, bytes);
    return 0;
}

static int on_signal(void *seen, struct slice cause, struct error *err)
{
    return on_output(seen, true, cause, err);
}

static int on_event(void *seen, json_t *event, struct error *err)
{
    (void)err;
    json_append(seen, event);
    return 0;
}

static void read_process(struct slice input, size_t step, struct buffer *seen)
{
    _auto_process_stream_ struct process_stream stream = {on_start, on_output, on_signal, seen};
    struct error err;
    int r = 0;

    for (struct slice piece;
         r >= 0 && input.len && slice_take(&input, MIN(step, input.len), &piece);)
        r = process_stream_receive(&stream, piece, &err);
    buffer_printf(seen, "%d\n", r < 0 ? r : process_stream_status(&stream, &err));
}

static void read_lines(struct slice input, size_t step, struct buffer *seen)
{
    struct event_lines lines = {on_event, seen, BUFFER(256), .is_flat = true};
    struct error err;
    int r = 0;

    for (struct slice piece;
         r >= 0 && input.len && slice_take(&input, MIN(step, input.len), &piece);)
        r = event_lines_receive(&lines, piece, &err);
    buffer_printf(seen, "%d\n", r);
    buffer_free(&lines.pending);
}

static void read_all(struct slice input, size_t step, struct buffer *seen)
{
    read_process(input, step, seen);
    read_lines(input, step, seen);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    _auto_buffer_ struct buffer whole = BUFFER(MIB), cut = BUFFER(MIB);
    struct slice input = {(const char *)data, size};

    read_all(input, SIZE_MAX, &whole);
    read_all(input, 1 + size % 7, &cut);
    if (!slice_equal(buffer_slice(&whole), buffer_slice(&cut)))
        abort();
    return 0;
}
