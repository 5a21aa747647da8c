#include "daemon/process/output.h"

#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <sys/queue.h>

#include "base/fd.h"
#include "base/thread.h"

/* From this size a piece is worth the room that its buffer has to spare. */
#define BULK_SIZE (OUTPUT_PIECE_MAX / 2)
/* What readers want cannot be dropped, so it must leave room for the rest. */
#define READ_AHEAD_BUDGET (OUTPUT_BUDGET / 2)
/* An output that takes no more than this loses nothing to the budget. */
#define SPARED_MEMORY (8 * KIB)

/* Positions count the bytes of all channels since the process started. */
struct chunk {
    STAILQ_ENTRY(chunk) link;
    enum channel channel;
    struct buffer bytes;
};

struct reader {
    LIST_ENTRY(reader) link;
    struct output *output;
    uint64_t position;
    int wake_fd;
    bool waits;
};

struct output {
    LIST_ENTRY(output) link;
    STAILQ_HEAD(, chunk) chunks;
    struct chunk *newest;
    LIST_HEAD(, reader) readers;
    uint64_t start, end; /* of what the chunks hold */
    uint64_t received;   /* the furthest that any reader has come */
    size_t memory;
    unsigned references;
    int room_fd;
    bool waits_for_room, ended;
    struct ending ending;
};

/* One lock for all, since they share a budget. It is never held across a wait. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, output) outputs;
static size_t total_memory;

static size_t memory_of(const struct chunk *chunk)
{
    return sizeof *chunk + chunk->bytes.capacity;
}

static void drop_oldest(struct output *output)
{
    struct chunk *chunk = STAILQ_FIRST(&output->chunks);

    STAILQ_REMOVE_HEAD(&output->chunks, link);
    if (chunk == output->newest)
        output->newest = NULL;
    output->start += chunk->bytes.len;
    output->memory -= memory_of(chunk);
    total_memory -= memory_of(chunk);
    buffer_free(&chunk->bytes);
    free(chunk);
}

/* Whether there is a chunk, and the oldest lies wholly before `position`. */
static bool oldest_is_before(const struct output *output, uint64_t position)
{
    const struct chunk *chunk = STAILQ_FIRST(&output->chunks);

    return chunk && output->start + chunk->bytes.len <= position;
}

/* Where the fastest reader is. With none, nothing holds output back. */
static uint64_t pace(const struct output *output)
{
    const struct reader *reader;
    uint64_t fastest = 0;
    bool any = false;

    LIST_FOREACH (reader, &output->readers, link) {
        any |= reader->position >= output->start;
        fastest = MAX(fastest, reader->position);
    }
    return any ? fastest : output->end;
}

static bool has_room(const struct output *output)
{
    uint64_t ahead = output->end - pace(output);

    return ahead == 0 || (ahead < OUTPUT_KEPT && total_memory < READ_AHEAD_BUDGET);
}

static void drop_unwanted(struct output *output)
{
    const struct reader *reader;
    uint64_t wanted = output->received;

    LIST_FOREACH (reader, &output->readers, link)
        if (reader->position >= output->start)
            wanted = MIN(wanted, reader->position);
    if (output->end > OUTPUT_KEPT)
        wanted = MAX(wanted, MIN(output->end - OUTPUT_KEPT, pace(output)));
    while (oldest_is_before(output, wanted))
        drop_oldest(output);

    if (output->waits_for_room && has_room(output)) {
        output->waits_for_room = false;
        eventfd_write(output->room_fd, 1);
    }
}

static void keep_to_budget(void)
{
    while (total_memory > OUTPUT_BUDGET) {
        struct output *output, *largest = NULL;
        LIST_FOREACH (output, &outputs, link)
            if (output->memory > SPARED_MEMORY && oldest_is_before(output, pace(output)) &&
                (!largest || output->memory > largest->memory))
                largest = output;
        if (!largest)
            return;
        drop_oldest(largest);
    }
}

static void wake_readers(struct output *output)
{
    struct reader *reader;

    LIST_FOREACH (reader, &output->readers, link) {
        if (reader->waits)
            eventfd_write(reader->wake_fd, 1);
        reader->waits = false;
    }
}

struct output *output_new(int room_fd)
{
    struct output *output = xcalloc(1, sizeof *output);

    STAILQ_INIT(&output->chunks);
    output->references = 1;
    output->room_fd = room_fd;

    WITH_LOCK(&lock);
    LIST_INSERT_HEAD(&outputs, output, link);
    return output;
}

struct output *output_retain(struct output *output)
{
    WITH_LOCK(&lock);
    output->references++;
    return output;
}

void output_release(struct output **output)
{
    struct output *released = take_ptr(output);

    WITH_LOCK(&lock);
    if (!released || --released->references > 0)
        return;
    while (!STAILQ_EMPTY(&released->chunks))
        drop_oldest(released);
    LIST_REMOVE(released, link);
    free(released);
}

bool output_has_room(struct output *output)
{
    WITH_LOCK(&lock);
    output->waits_for_room = !has_room(output);
    return !output->waits_for_room;
}

void output_append(struct output *output, enum channel channel, struct buffer *bytes)
{
    bool is_bulk = bytes->len >= BULK_SIZE;
    size_t before = 0;

    if (bytes->len == 0)
        return;

    WITH_LOCK(&lock);
    struct chunk *chunk = output->newest;
    if (!is_bulk && chunk && chunk->channel == channel &&
        chunk->bytes.len + bytes->len <= OUTPUT_PIECE_MAX) {
        before = memory_of(chunk);
    } else {
        chunk = output->newest = xcalloc(1, sizeof *chunk);
        *chunk = (struct chunk){.channel = channel, .bytes = BUFFER(OUTPUT_PIECE_MAX)};
        STAILQ_INSERT_TAIL(&output->chunks, chunk, link);
    }

    output->end += bytes->len;
    if (is_bulk) {
        chunk->bytes = *bytes;
        *bytes = BUFFER(OUTPUT_PIECE_MAX);
    } else {
        buffer_append(&chunk->bytes, buffer_slice(bytes));
        buffer_clear(bytes);
    }
    output->memory += memory_of(chunk) - before;
    total_memory += memory_of(chunk) - before;
    drop_unwanted(output);
    keep_to_budget();
    wake_readers(output);
}

void output_end(struct output *output, struct ending ending)
{
    WITH_LOCK(&lock);
    output->ended = true;
    output->ending = ending;
    output->waits_for_room = false;
    wake_readers(output);
}

int reader_attach(struct output *output, struct reader **ret_reader, uint64_t *ret_lost,
                  struct error *err)
{
    int wake_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    if (wake_fd < 0)
        return fail_errno(err, "make an eventfd");

    struct reader *reader = xcalloc(1, sizeof *reader);
    *reader = (struct reader){.output = output_retain(output), .wake_fd = wake_fd};

    WITH_LOCK(&lock);
    reader->position = MAX(output->received, output->start);
    LIST_INSERT_HEAD(&output->readers, reader, link);
    *ret_lost = reader->position - output->received;
    *ret_reader = reader;
    return 0;
}

void reader_detach(struct reader **reader)
{
    _auto_free_ struct reader *detached = take_ptr(reader);
    if (!detached)
        return;
    _auto_output_ struct output *output = detached->output;

    WITH_LOCK(&lock);
    LIST_REMOVE(detached, link);
    close_fd(&detached->wake_fd);
    drop_unwanted(output);
}

enum reading reader_peek(struct reader *reader, output_viewer *view, void *context)
{
    const struct output *output = reader->output;
    const struct chunk *chunk;
    eventfd_t ignored;

    WITH_LOCK(&lock);
    if (reader->position < output->start)
        return READING_CUT_OFF;

    uint64_t skip = reader->position - output->start;
    STAILQ_FOREACH (chunk, &output->chunks, link) {
        struct slice bytes = buffer_slice(&chunk->bytes), seen;
        if (skip < bytes.len && slice_take(&bytes, skip, &seen)) {
            view(chunk->channel, bytes, context);
            return READING_DATA;
        }
        skip -= bytes.len;
    }

    if (output->ended)
        return READING_END;
    eventfd_read(reader->wake_fd, &ignored);
    reader->waits = true;
    return READING_NOTHING;
}

struct ending reader_ending(const struct reader *reader)
{
    return reader->output->ending;
}

void reader_advance(struct reader *reader, size_t count)
{
    WITH_LOCK(&lock);
    reader->position += count;
    reader->output->received = MAX(reader->output->received, reader->position);
    drop_unwanted(reader->output);
}

int reader_fd(const struct reader *reader)
{
    return reader->wake_fd;
}
