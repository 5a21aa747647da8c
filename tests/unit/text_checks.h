/* cmocka, assertions on slices, and seeded input for property tests. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

/* First, because cmocka makes a macro of the name fail(). */
#include "base/buffer.h"

#include <cmocka.h>

#define assert_slice_equal(actual, expected)                                       \
    do {                                                                           \
        struct slice got_ = (actual), wanted_ = (expected);                        \
        if (!slice_equal(got_, wanted_))                                           \
            fail_msg("'%.*s' is not '%.*s'", SLICE_ARG(got_), SLICE_ARG(wanted_)); \
    } while (0)

/* The same sequence on every run. */
static inline size_t arbitrary_below(size_t limit)
{
    static uint64_t state = 1;

    state = state * 6364136223846793005U + 1442695040888963407U;
    return (size_t)(state >> 33) % limit;
}

static inline void append_arbitrary(struct buffer *out, size_t count)
{
    char *bytes = buffer_reserve(out, count);

    for (size_t i = 0; i < count; i++)
        bytes[i] = (char)arbitrary_below(256);
    buffer_commit(out, count);
}
