/* The one error convention: a function returns a negative errno and leaves a message in `err`.
 * Callers add context on the way up, and the top of the stack reports it once. */
#pragma once

#define _printf_(format_index, first_argument) \
    __attribute__((format(printf, format_index, first_argument)))

struct error {
    int code;
    char message[512];
};

/* Stores a message that is complete as it stands, and returns `code`. */
int fail(struct error *err, int code, const char *format, ...) _printf_(3, 4);

/* For a system call that has just failed: appends the text of errno and returns -errno. */
int fail_errno(struct error *err, const char *format, ...) _printf_(2, 3);

/* As fail_errno(), for a negative errno that a helper returned. */
int fail_code(struct error *err, int code, const char *format, ...) _printf_(3, 4);

/* Puts "context: " before the stored message, and returns the stored code. */
int fail_context(struct error *err, const char *format, ...) _printf_(2, 3);

/* Passes on the message of a less trusted process, which may lack its NUL or hold escape sequences.
 * `reported` may be `err`. */
int fail_as_reported(struct error *err, int code, const struct error *reported);

#if defined __clang_analyzer__ && !defined DEFINING_FAIL
/* The analyzer sees one file at a time, and must be told that a failure is negative. */
static inline int assume_failed(struct error *err, int code)
{
    if (code >= 0)
        __builtin_unreachable();
    return err->code = code;
}
#define fail(err, ...) assume_failed(err, fail(err, __VA_ARGS__))
#define fail_errno(err, ...) assume_failed(err, fail_errno(err, __VA_ARGS__))
#define fail_code(err, ...) assume_failed(err, fail_code(err, __VA_ARGS__))
#define fail_context(err, ...) assume_failed(err, fail_context(err, __VA_ARGS__))
#define fail_as_reported(err, ...) assume_failed(err, fail_as_reported(err, __VA_ARGS__))
#endif
