/* A sandbox's log and its metrics: lines in files beside the database, where a flood of them
 * delays nobody else. A full file replaces the one before it, so the newest lines are kept. */
#pragma once

#include "base/buffer.h"
#include "contract/instance.h"

#define JOURNAL_FILE_MAX (512 * KIB)
#define JOURNAL_APPEND_MAX (128 * KIB)
/* The most that journal_read() finds. */
#define JOURNAL_MAX (2 * (JOURNAL_FILE_MAX + JOURNAL_APPEND_MAX))

enum journal_kind {
    JOURNAL_LOG,
    JOURNAL_METRICS,
};

/* Makes the folder if it is missing. */
int journal_open(const struct instance *instance, int *ret_folder_fd, struct error *err);

/* Whole lines. The caller keeps apart the calls for one sandbox. */
int journal_append(int folder_fd, const char *id, enum journal_kind kind, struct slice lines,
                   struct error *err);
int journal_read(int folder_fd, const char *id, enum journal_kind kind, struct buffer *lines,
                 struct error *err);
void journal_remove(int folder_fd, const char *id);
