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
