/* Allocation that cannot fail, and scope-bound cleanup. Every size is capped before it gets
 * here, so running out of memory is not a case to recover from. */
#pragma once

#include <stddef.h>

#include "base/error.h"

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)

#define _cleanup_(function) __attribute__((cleanup(function)))
#define _auto_free_ _cleanup_(free_pointee)

/* Moves a pointer out of a variable and leaves NULL there. */
#define take_ptr(address)                               \
    ({                                                  \
        __typeof__(*(address)) *taken_from = (address); \
        __typeof__(*(address)) taken = *taken_from;     \
        *taken_from = NULL;                             \
        taken;                                          \
    })

void free_pointee(void *address);

__attribute__((returns_nonnull)) void *xcalloc(size_t count, size_t size);
__attribute__((returns_nonnull)) void *xreallocarray(void *old, size_t count, size_t size);
__attribute__((returns_nonnull)) char *xstrdup(const char *text);
__attribute__((returns_nonnull)) char *xasprintf(const char *format, ...) _printf_(1, 2);
