#define DEFINING_FAIL
#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/slice.h"

static int store(struct error *err, int code, const char *cause, const char *format, va_list args)
    _printf_(4, 0);

static int store(struct error *err, int code, const char *cause, const char *format, va_list args)
{
    /* Built aside, because the arguments may point into the old message. */
    struct error built = {.code = code};

    (void)vsnprintf(built.message, sizeof built.message, format, args);
    if (cause) {
        size_t used = strlen(built.message);
        (void)snprintf(built.message + used, sizeof built.message - used, ": %s", cause);
    }
    *err = built;
    return code;
}

static const char *describe(int code)
{
    const char *text = strerrordesc_np(-code);
    return text ? text : "Unknown error";
}

int fail(struct error *err, int code, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    store(err, code, NULL, format, args);
    va_end(args);
    return code;
}

int fail_errno(struct error *err, const char *format, ...)
{
    int code = errno > 0 ? -errno : -EIO;
    va_list args;

    va_start(args, format);
    store(err, code, describe(code), format, args);
    va_end(args);
    return code;
}

int fail_code(struct error *err, int code, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    store(err, code, describe(code), format, args);
    va_end(args);
    return code;
}

int fail_context(struct error *err, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    int code = store(err, err->code, err->message, format, args);
    va_end(args);
    return code;
}

int fail_as_reported(struct error *err, int code, const struct error *reported)
{
    struct slice text = {reported->message, strnlen(reported->message, sizeof reported->message)};

    slice_copy_printable(text, err->message, sizeof err->message);
    return err->code = code;
}
