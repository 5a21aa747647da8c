#include "http/pump.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/fd.h"

/* Far above one read, because a filter may lengthen what it is given. */
#define QUEUE_MAX (16 * MIB)
#define PIPE_SIZE MIB
/* Below these, copying is cheaper than making a pipe, and than the extra system calls. */
#define SPLICE_AFTER_BYTES (64 * KIB)
#define SPLICE_MIN_BYTES (32 * KIB)
/* Enough for what usually stands between the contents of two chunks. */
#define FRAMING_READ_SIZE 16
/* One write carries what these allow. */
#define BATCH_READS 16
#define BATCH_BYTES (64 * KIB)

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

/* Counts content that is on its way out, and closes its chunk when that is full. */
static void settle_chunk(struct pump *pump, size_t length)
{
    pump->burst += length;
    if (pump->chunks && (pump->owed -= length) == 0)
        buffer_append(&pump->queued, HTTP_CHUNK_SUFFIX);
}

/* A new chunk also announces the `ahead` bytes that are sure to follow, so they can be spliced. */
static void queue_content(struct pump *pump, struct slice content, uint64_t ahead)
{
    char prefix[HTTP_CHUNK_PREFIX_SIZE];

    if (content.len == 0)
        return;
    if (pump->chunks && pump->owed == 0) {
        pump->owed = pump->last_run = content.len + ahead;
        buffer_append(&pump->queued, http_chunk_prefix(pump->owed, prefix));
    }
    buffer_append(&pump->queued, content);
    settle_chunk(pump, content.len);
}

static void queue_filtered(struct pump *pump, struct slice piece)
{
    _auto_buffer_ struct buffer filtered = BUFFER(QUEUE_MAX);

    pump->filter(piece, &filtered, pump->context);
    pump->queued.overflowed |= filtered.overflowed;
    queue_content(pump, buffer_slice(&filtered), 0);
}

/* Queues all of the body that has been read, and its end if that has come. */
static int queue_unread(struct pump *pump, struct error *err)
{
    while (pump->from->unread.len > 0 && pump->body->state != BODY_DONE) {
        struct slice content;
        int r = http_body_decode(pump->body, &pump->from->unread, &content, err);
        if (r < 0)
            return r;
        if (!pump->filter)
            queue_content(pump, content,
                          pump->body->state == BODY_CHUNK_DATA ? pump->body->remaining : 0);
        else if (content.len > 0)
            queue_filtered(pump, content);
    }
    if (pump->body->state == BODY_DONE && !pump->sealed) {
        if (pump->filter)
            queue_filtered(pump, SLICE(""));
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

static bool carries_bulk(struct pump *pump)
{
    uint64_t run = pump->chunks ? pump->last_run : http_body_content_ahead(pump->body);

    return !pump->filter && stream_is_plain(pump->from) && stream_is_plain(pump->to) &&
           !(pump->chunks && pump->body->state == BODY_UNTIL_CLOSE) &&
           pump->burst >= SPLICE_AFTER_BYTES && run >= SPLICE_MIN_BYTES &&
           (pump->pipe[0] >= 0 || open_pipe(pump));
}

static ssize_t splice_some(int from_fd, int to_fd, size_t count)
{
    ssize_t moved =
        TEMP_FAILURE_RETRY(splice(from_fd, NULL, to_fd, NULL, count, SPLICE_F_NONBLOCK));
    return moved < 0 ? -errno : moved;
}

/* Framing goes through the pipe too, so that many chunks leave in one call. */
static ssize_t fill_pipe(struct pump *pump, uint64_t limit)
{
    ssize_t count = 0;

    if (pump->queued.len > 0)
        count = write(pump->pipe[1], pump->queued.data, pump->queued.len);
    if (count > 0) {
        pump->piped += (size_t)count;
        buffer_consume(&pump->queued, (size_t)count);
    }
    if (pump->queued.len > 0)
        return -EAGAIN;

    count = splice_some(pump->from->fd, pump->pipe[1], MIN(limit, PIPE_SIZE));
    if (count > 0) {
        pump->piped += (size_t)count;
        pump->from->bytes_read += (uint64_t)count;
        http_body_skip(pump->body, (uint64_t)count);
        settle_chunk(pump, (size_t)count);
    }
    return count;
}

static ssize_t read_some(struct pump *pump)
{
    if (!carries_bulk(pump))
        return stream_try_fill(pump->from);

    uint64_t content = pump->chunks ? pump->owed : http_body_content_ahead(pump->body);
    if (content == 0)
        return stream_try_fill_at_most(pump->from, FRAMING_READ_SIZE);

    /* splice() stops at TCP's urgent mark as if nothing followed. Only recv() steps over it. */
    ssize_t count = fill_pipe(pump, content);
    if (count == 0 || (count == -EAGAIN && pump->piped == 0))
        return stream_try_fill_at_most(pump->from, content);
    return count;
}

/* Returns 1 if anything came. */
static int take_input(struct pump *pump, struct error *err)
{
    if (pump->from->unread.len == 0 && pump->body->state != BODY_DONE) {
        ssize_t count = pump->from->drained ? -EAGAIN : read_some(pump);
        if (count == -EAGAIN)
            return 0;
        if (count < 0)
            return fail_code(err, (int)count, "read the body");
        if (count == 0 && pump->closed_in_order && !pump->closed_in_order(pump->context))
            return fail(err, -ECONNRESET, "the body was cut short");
        if (count == 0 && http_body_end_of_input(pump->body, err) < 0)
            return err->code;
    }
    int r = queue_unread(pump, err);
    return r < 0 ? r : 1;
}

/* Takes what is there, up to a batch. Returns 1 if anything came. */
static int take_batch(struct pump *pump, struct error *err)
{
    int moved = 0;

    for (int i = 0; i < BATCH_READS && !pump->sealed && pump->queued.len < BATCH_BYTES; i++) {
        int r = take_input(pump, err);
        if (r <= 0)
            return r < 0 ? r : moved;
        moved = 1;
    }
    return moved;
}

static int send_output(struct pump *pump)
{
    struct slice left = {buffer_text(&pump->queued) + pump->sent, pump->queued.len - pump->sent};

    while (pump->piped > 0) {
        ssize_t count = splice_some(pump->pipe[0], pump->to->fd, pump->piped);
        if (count <= 0)
            return count < 0 ? (int)count : -EPIPE;
        pump->piped -= (size_t)count;
        pump->to->bytes_written += (uint64_t)count;
    }

    int r = stream_try_write(pump->to, &left, 1);
    pump->sent = r < 0 ? pump->queued.len - left.len : 0;
    if (r >= 0)
        buffer_clear(&pump->queued);
    return r;
}

int pump_step(struct pump *pump, struct error *err)
{
    if (pump->state != PUMP_RUNNING || pump->blocked)
        return 0;

    int moved = pump->flushing ? 0 : take_batch(pump, err);
    if (moved < 0) {
        /* What came before the failure still goes out, as far as there is room. */
        if (!pump->queued.overflowed)
            (void)send_output(pump);
        pump->state = PUMP_READ_FAILED;
        return moved;
    }

    moved |= has_output(pump);
    int r = send_output(pump);
    pump->blocked = pump->flushing = r == -EAGAIN;
    if (r < 0 && !pump->blocked) {
        pump->state = PUMP_WRITE_FAILED;
        return fail_code(err, r, "write the body");
    }
    if (pump->sealed && !has_output(pump))
        pump->state = PUMP_DONE;
    return moved;
}
