/* How a process ended, in words. */
#pragma once

#include "base/buffer.h"

enum cause {
    CAUSE_NONE,
    CAUSE_KILLED,
    CAUSE_TIMEOUT,
    CAUSE_OUT_OF_MEMORY,
    CAUSE_DISK_FULL,
};

struct ending {
    int status; /* as from wait() */
    enum cause cause;
};

/* Writes a line to the sandbox's log. */
void ending_record(struct ending ending, int pid);
/* Appends the object of an "end" event. */
void ending_format_event(struct ending ending, struct buffer *out);
