/* A view of bytes that someone else owns. Parsers consume a slice from its front, so they move
 * a checked cursor and never a bare pointer. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct slice {
    const char *ptr;
    size_t len;
};

#define SLICE(literal) ((struct slice){"" literal, sizeof(literal) - 1})
/* The two arguments for "%.*s". */
#define SLICE_ARG(slice) (int)(slice).len, (slice).len ? (slice).ptr : ""

/* NULL gives the empty slice. */
struct slice slice_of(const char *text);

bool slice_equal(struct slice a, struct slice b);
bool slice_is(struct slice slice, const char *text);
bool slice_is_nocase(struct slice slice, const char *text);
bool slice_starts_with(struct slice slice, const char *prefix);
bool slice_ends_with(struct slice slice, const char *suffix);

/* Without the spaces, tabs and line ends at either side. */
struct slice slice_trim(struct slice slice);

/* The cursor functions leave `cursor` alone when they return false. */
bool slice_take(struct slice *cursor, size_t count, struct slice *ret_taken);
bool slice_take_prefix(struct slice *cursor, const char *prefix);
/* Takes what stands before `separator` and drops the separator. False if there is none. */
bool slice_take_until(struct slice *cursor, char separator, struct slice *ret_taken);
/* As slice_take_until(), but the last field needs no separator. False once nothing is left. */
bool slice_take_field(struct slice *cursor, char separator, struct slice *ret_field);
/* A big-endian integer of one to four bytes. */
bool slice_take_be(struct slice *cursor, size_t width, uint32_t *ret_value);

/* Decimal digits with an optional minus sign, and nothing else. */
bool slice_to_int(struct slice slice, int64_t min, int64_t max, int64_t *ret_value);

/* Makes a C string. False if the slice holds a NUL or does not fit. */
bool slice_copy(struct slice slice, char *target, size_t size);
char *slice_dup(struct slice slice);
/* For text that someone hostile chose, on its way to a log or a terminal: copies as much as fits,
 * with '?' for each byte that is not printable ASCII. `target` may be where the slice is. */
void slice_copy_printable(struct slice slice, char *target, size_t size);
