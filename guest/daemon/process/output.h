/* What a process has printed and no client has yet received, and how the process ended.
 *
 * Each reader has its own place in it. The fastest sets the pace: the process waits rather than
 * lose output that this one wants, and a reader that falls OUTPUT_KEPT behind is cut off. With no
 * reader the process never waits, and the newest OUTPUT_KEPT bytes stay for the next. */
#pragma once

#include "daemon/process/ending.h"

#define OUTPUT_KEPT (8 * MIB)
/* For all processes together. Past it, whichever holds most loses its oldest output. */
#define OUTPUT_BUDGET (40 * MIB)
#define OUTPUT_PIECE_MAX (128 * KIB)

#define _auto_output_ _cleanup_(output_release)
#define _auto_reader_ _cleanup_(reader_detach)

enum channel {
    CHANNEL_STDOUT,
    CHANNEL_STDERR,
    CHANNEL_PTY,
};

struct output;
struct reader;

/* `room_fd` is an eventfd, which must stay open until output_end(). */
struct output *output_new(int room_fd);
struct output *output_retain(struct output *output);
void output_release(struct output **output);

/* After a false, `room_fd` is signalled when it is worth asking again. */
bool output_has_room(struct output *output);
/* Empties `bytes`, whose ceiling is OUTPUT_PIECE_MAX, and may take its memory instead of copying.
 * Pieces may be joined, but are never split. */
void output_append(struct output *output, enum channel channel, struct buffer *bytes);
void output_end(struct output *output, struct ending ending);

/* The reader starts with the oldest output that none has received. `ret_lost` is how much of that
 * was dropped before it came. */
int reader_attach(struct output *output, struct reader **ret_reader, uint64_t *ret_lost,
                  struct error *err);
void reader_detach(struct reader **reader);

enum reading {
    READING_NOTHING, /* poll reader_fd() */
    READING_DATA,
    READING_END,
    READING_CUT_OFF,
};

/* It runs under the lock of all outputs, so it must not wait. */
typedef void output_viewer(enum channel channel, struct slice bytes, void *context);

/* Shows what comes next to `view`. That counts as received only after reader_advance(). */
enum reading reader_peek(struct reader *reader, output_viewer *view, void *context);
/* Valid after READING_END. */
struct ending reader_ending(const struct reader *reader);
void reader_advance(struct reader *reader, size_t count);
int reader_fd(const struct reader *reader);
