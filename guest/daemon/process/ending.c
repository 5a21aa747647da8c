#include "daemon/process/ending.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

#include "daemon/journal.h"

#define STATUS_TEXT_SIZE 64

static const char *const remarks[] = {
    [CAUSE_NONE] = "",
    [CAUSE_KILLED] = " (killed on request)",
    [CAUSE_TIMEOUT] = " (timeout)",
    [CAUSE_OUT_OF_MEMORY] = " (out of memory)",
    [CAUSE_DISK_FULL] = " (disk full)",
};

/* In the words of Go's os.ProcessState, which E2B's clients are used to. */
static const char *describe(int status, char text[static STATUS_TEXT_SIZE])
{
    const char *name = WIFSIGNALED(status) ? sigdescr_np(WTERMSIG(status)) : NULL;

    if (!WIFSIGNALED(status))
        (void)snprintf(text, STATUS_TEXT_SIZE, "exit status %d", WEXITSTATUS(status));
    else if (name)
        (void)snprintf(text, STATUS_TEXT_SIZE, "signal: %c%s",
                       islower(name[1]) ? tolower(name[0]) : name[0], name + 1);
    else
        (void)snprintf(text, STATUS_TEXT_SIZE, "signal: signal %d", WTERMSIG(status));
    return text;
}

void ending_record(struct ending ending, int pid)
{
    bool expected = ending.cause == CAUSE_NONE || ending.cause == CAUSE_KILLED;
    char text[STATUS_TEXT_SIZE];

    journal_line(expected ? "info" : "warning", "process %d ended: %s%s", pid,
                 describe(ending.status, text), remarks[ending.cause]);
}

void ending_format_event(struct ending ending, struct buffer *out)
{
    char text[STATUS_TEXT_SIZE];

    buffer_printf(out, "{\"status\":\"%s\"", describe(ending.status, text));
    if (WIFSIGNALED(ending.status))
        buffer_printf(out, ",\"exitCode\":-1");
    else
        buffer_printf(out, ",\"exitCode\":%d,\"exited\":true", WEXITSTATUS(ending.status));

    /* A client knows of a kill that it asked for, and may compare E2B's exact words. */
    if (ending.status != 0)
        buffer_printf(out, ",\"error\":\"%s%s\"", text,
                      ending.cause == CAUSE_KILLED ? "" : remarks[ending.cause]);
    buffer_append_byte(out, '}');
}
