/* A sandbox's log: its start and end, what its guest reports, and what the services add. */
#pragma once

#include "sandbox/record.h"

#define LOG_MESSAGE_MAX 2000

enum log_level {
    LEVEL_DEBUG,
    LEVEL_INFO,
    LEVEL_WARN,
    LEVEL_ERROR,
};

struct log_entry {
    int64_t unix_ms; /* no two of a sandbox are equal, so it serves as a cursor */
    enum log_level level;
    struct slice logger; /* "areia", or "guest" for lines that the sandbox may have forged */
    struct slice message;
};

const char *log_level_name(enum log_level level);
bool log_level_parse(struct slice name, enum log_level *ret_level);

/* The whole log, oldest first. */
int logs_read(struct sandboxes *all, const struct record *record, struct buffer *ret_log,
              struct error *err);
/* Takes the next entry off what logs_read() gave. */
bool logs_next(struct slice *log, struct log_entry *ret_entry);

/* For the lifecycle. */
struct live;

int logs_open(struct sandboxes *all, struct live *live, struct error *err);
void logs_close(struct sandboxes *all, struct live *live);
/* Waits until some guest has written, and moves that to the journals. */
void logs_collect(struct sandboxes *all);
