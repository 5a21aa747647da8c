/* Growing bytes with a ceiling. An append that would pass the ceiling adds nothing and sets
 * `overflowed`, which stays set, so a run of appends needs one check at its end. */
#pragma once

#include "base/memory.h"
#include "base/slice.h"

struct buffer {
    char *data; /* NUL-terminated once it is allocated */
    size_t len;
    size_t capacity;
    size_t max;
    bool overflowed;
};

#define BUFFER(ceiling) ((struct buffer){.max = (ceiling)})
#define _auto_buffer_ _cleanup_(buffer_free)
#define _auto_wipe_buffer_ _cleanup_(buffer_wipe)

/* Room for `count` bytes after the contents, or NULL. buffer_commit() adds what was put there. */
char *buffer_reserve(struct buffer *buffer, size_t count);
void buffer_commit(struct buffer *buffer, size_t count);

bool buffer_append(struct buffer *buffer, struct slice bytes);
bool buffer_append_byte(struct buffer *buffer, char byte);
bool buffer_printf(struct buffer *buffer, const char *format, ...) _printf_(2, 3);

struct slice buffer_slice(const struct buffer *buffer);
const char *buffer_text(const struct buffer *buffer);

/* Removes `count` bytes from the front. */
void buffer_consume(struct buffer *buffer, size_t count);
void buffer_clear(struct buffer *buffer);

/* Both leave an empty buffer with the same ceiling. Growing may leave copies behind, so reserve
 * a secret's whole size first. */
void buffer_free(struct buffer *buffer);
void buffer_wipe(struct buffer *buffer);
