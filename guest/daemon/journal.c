#include "daemon/journal.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/fd.h"
#include "contract/guest.h"

void journal_line(const char *level, const char *format, ...)
{
    char message[900], line[1024];
    va_list args;

    va_start(args, format);
    (void)vsnprintf(message, sizeof message, format, args);
    va_end(args);

    message[strcspn(message, "\r\n")] = '\0';
    (void)snprintf(line, sizeof line, "%s %s\n", level, message);
    fd_write_all(GUEST_FD_LOG, slice_of(line), 0);
}
