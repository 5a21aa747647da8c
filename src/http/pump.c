#include "http/pump.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/fd.h"

/* Far above one read, because a filter may lengthen what it is given. */
#define QUEUE_MAX (16 * MIB)
#define PIPE_SIZE (256 * KIB)
/* Below these, copying is cheaper than making a pipe, and than the extra system calls. */
#define SPLICE_AFTER_BYTES (64 * KIB)
#define SPLICE_MIN_BYTES (32 * KIB)

struct pump pump_between(struct stream *from, struct stream *to, struct http_body *body)
{
    return (struct pump){
        .from = from, .to = to, .body = body, .queued = BUFFER(QUEUE_MAX), .pipe = {-1, -1}};
}

void pump_free(struct pump *pump)
{
    buffer_free(&pump->queued);
    close_fd(&pump->pipe[0]);
    close_fd(&pump->pipe[1]);
}

static bool has_output(const struct pump *pump)
{
    return pump->queued.len > 0 || pump->piped > 0;
}

void pump_rest(struct pump *pump)
{
    if (has_output(pump))
        return;

    pump_free(pump);
    stream_shrink(pump->from);
    pump->burst = 0;
}

struct pollfd pump_awaited(const struct pump *pump)
{
    if (pump->state != PUMP_RUNNING)
        return (struct pollfd){.fd = -1};
    if (has_output(pump))
        return (struct pollfd){pump->to->fd, pump->to->write_events};
    return (struct pollfd){pump->from->fd, pump->from->read_events};
}

void pump_wake(struct pump *pump)
{
    if (pump->blocked)
        pump->blocked = false;
    else
        pump->from->drained = false;
}

static void queue_chunk_prefix(struct pump *pump, size_t length)
{
    char text[HTTP_CHUNK_PREFIX_SIZE];

    buffer_append(&pump->queued, http_chunk_prefix(length, text));
}

static void queue_content(struct pump *pump, struct slice content)
{
    _auto_buffer_ struct buffer filtered = BUFFER(QUEUE_MAX);

    if (pump->filter) {
        pump->filter(content, &filtered, pump->context);
        pump->queued.overflowed |= filtered.overflowed;
        content = buffer_slice(&filtered);
    }
    if (content.len == 0)
        return;

    if (pump->chunks)
        queue_chunk_prefix(pump, content.len);
    buffer_append(&pump->queued, content);
    if (pump->chunks)
        buffer_append(&pump->queued, HTTP_CHUNK_SUFFIX);
}

/* Queues all of the body that has been read, and its end if that has come. */
static int queue_unread(struct pump *pump, struct error *err)
{
    while (pump->from->unread.len > 0 && pump->body->state != BODY_DONE) {
        struct slice content;
        int r = http_body_decode(pump->body, &pump->from->unread, &content, err);
        if (r < 0)
            return r;
        if (content.len > 0)
            queue_content(pump, content);
        pump->burst += content.len;
    }
    if (pump->body->state == BODY_DONE && !pump->sealed) {
        queue_content(pump, SLICE(""));
        if (pump->chunks)
            buffer_append(&pump->queued, HTTP_LAST_CHUNK);
        pump->sealed = true;
    }
    return pump->queued.overflowed ? fail(err, -ENOBUFS, "the filtered body is too long") : 0;
}

/* A user's pipes are rationed. One that cannot grow is slower than copying. */
static bool open_pipe(struct pump *pump)
{
    if (pipe2(pump->pipe, O_CLOEXEC | O_NONBLOCK) == 0 &&
        fcntl(pump->pipe[0], F_SETPIPE_SZ, (int)PIPE_SIZE) > 0)
        return true;

    close_fd(&pump->pipe[0]);
    close_fd(&pump->pipe[1]);
    pump->burst = 0;
    return false;
}

static bool can_splice(struct pump *pump)
{
    return !pump->filter && stream_is_plain(pump->from) && stream_is_plain(pump->to) &&
           pump->burst >= SPLICE_AFTER_BYTES &&
           http_body_content_ahead(pump->body) >= SPLICE_MIN_BYTES &&
           (pump->pipe[0] >= 0 || open_pipe(pump));
}

static ssize_t splice_some(int from_fd, int to_fd, size_t count)
{
    ssize_t moved =
        TEMP_FAILURE_RETRY(splice(from_fd, NULL, to_fd, NULL, count, SPLICE_F_NONBLOCK));
    return moved < 0 ? -errno : moved;
}

static ssize_t fill_pipe(struct pump *pump)
{
    ssize_t count = splice_some(pump->from->fd, pump->pipe[1],
                                MIN(http_body_content_ahead(pump->body), PIPE_SIZE));
    if (count <= 0)
        return count;

    pump->piped = (size_t)count;
    pump->from->bytes_read += pump->piped;
    http_body_skip(pump->body, pump->piped);
    if (pump->chunks)
        queue_chunk_prefix(pump, pump->piped);
    return count;
}

/* Returns 1 if anything came. */
static int take_input(struct pump *pump, struct error *err)
{
    bool has_unread = pump->from->unread.len > 0 || pump->body->state == BODY_DONE;

    if (!has_unread) {
        if (pump->from->drained || has_output(pump))
            return 0;

        ssize_t count = can_splice(pump) ? fill_pipe(pump) : stream_try_fill(pump->from);
        if (count == -EAGAIN)
            return 0;
        if (count < 0)
            return fail_code(err, (int)count, "read the body");
        if (count == 0 && pump->closed_in_order && !pump->closed_in_order(pump->context))
            return fail(err, -ECONNRESET, "the body was cut short");
        if (count == 0 && http_body_end_of_input(pump->body, err) < 0)
            return err->code;
        if (pump->piped > 0)
            return 1;
    }
    int r = queue_unread(pump, err);
    return r < 0 ? r : 1;
}

static int send_queued(struct pump *pump)
{
    struct slice left = {buffer_text(&pump->queued) + pump->sent, pump->queued.len - pump->sent};

    int r = stream_try_write(pump->to, &left, 1);
    pump->sent = r < 0 ? pump->queued.len - left.len : 0;
    if (r >= 0)
        buffer_clear(&pump->queued);
    return r;
}

static int send_output(struct pump *pump)
{
    int r = send_queued(pump);
    if (r < 0 || pump->piped == 0)
        return r;

    while (pump->piped > 0) {
        ssize_t count = splice_some(pump->pipe[0], pump->to->fd, pump->piped);
        if (count <= 0)
            return count < 0 ? (int)count : -EPIPE;
        pump->piped -= (size_t)count;
        pump->to->bytes_written += (uint64_t)count;
    }
    if (pump->chunks)
        buffer_append(&pump->queued, HTTP_CHUNK_SUFFIX);
    return send_queued(pump);
}

int pump_step(struct pump *pump, struct error *err)
{
    if (pump->state != PUMP_RUNNING || pump->blocked)
        return 0;

    /* Input may join a head that is queued, but may not overtake what is in the pipe. */
    int moved = pump->piped > 0 || pump->sealed ? 0 : take_input(pump, err);
    if (moved < 0) {
        pump->state = PUMP_READ_FAILED;
        return moved;
    }

    moved |= has_output(pump);
    int r = send_output(pump);
    pump->blocked = r == -EAGAIN;
    if (r < 0 && !pump->blocked) {
        pump->state = PUMP_WRITE_FAILED;
        return fail_code(err, r, "write the body");
    }
    if (pump->sealed && !has_output(pump))
        pump->state = PUMP_DONE;
    return moved;
}
