/* Starts the process of src/unpacker, and takes its result. */
#pragma once

#include <sys/types.h>

#include "contract/unpacker.h"
#include "supervisor/layers/store.h"

struct unpacker {
    pid_t pid;
    uid_t root_uid;
    int input; /* takes the tar stream; -1 once it is closed */
    struct unpacker_report *report;
};

/* Makes tree/ in the draft. `empty` is an empty folder. Like unpacker_finish(), it is meant for a
 * worker that exits after a failure, which ends the unpacker. */
int unpacker_start(const struct draft *draft, const char *empty,
                   const struct extract_limits *limits, struct unpacker *unpacker,
                   struct error *err);

/* Ends the input, waits, and completes the tree. */
int unpacker_finish(struct unpacker *unpacker, const struct draft *draft, uint64_t *ret_bytes,
                    struct error *err);
