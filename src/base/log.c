#include "base/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"

static const char *process_name = "areia";

void log_set_name(const char *name)
{
    process_name = name;
}

void log_line(const char *level, const char *format, ...)
{
    char message[900], time[TIMESTAMP_SIZE], line[1024];
    va_list args;

    va_start(args, format);
    (void)vsnprintf(message, sizeof message, format, args);
    va_end(args);

    /* A message may quote a tenant, who must not forge lines or steer a terminal. */
    for (char *byte = message; *byte; byte++)
        if ((unsigned char)*byte < ' ' || *byte == 0x7f)
            *byte = '?';

    (void)snprintf(line, sizeof line, "%s %s %s: %s\n", clock_format(clock_unix_ms(), time), level,
                   process_name, message);
    fd_write_all(STDERR_FILENO, slice_of(line), deadline_in(100));
}
