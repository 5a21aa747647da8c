/* The local folder that takes a job's outputs. Nothing is written outside it or through a link,
 * and a file appears only once it is whole. */
#pragma once

#include <limits.h>

#include "base/json.h"

struct landing {
    int root_fd;
    int64_t bytes_left;

    /* Of the file that is arriving. */
    int folder_fd, fd;
    int64_t missing;
    char name[NAME_MAX + 1], draft[32];
};

#define _auto_landing_ _cleanup_(landing_close)
#define NO_LANDING ((struct landing){.root_fd = -1, .folder_fd = -1, .fd = -1})

int landing_open(struct landing *landing, const char *folder, int64_t bytes_max, struct error *err);
/* Takes the events "folder", "file" and "data". After a failure, that file's data is ignored. */
int landing_take(struct landing *landing, const json_t *event, struct error *err);
/* In place of a "data" event. */
int landing_write(struct landing *landing, struct slice bytes, struct error *err);
void landing_close(struct landing *landing);
