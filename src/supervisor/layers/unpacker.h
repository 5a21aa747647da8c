/* The confined process in which a layer is extracted. It has uids of its own, no network, an empty
 * root and a few system calls, and can write to nothing but the layer's tree. */
#pragma once

#include <sys/types.h>

#include "supervisor/layers/extract.h"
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

/* `areia unpacker`: the process itself. */
int unpacker_run(struct error *err);

/* Ends the input, waits, and completes the tree. */
int unpacker_finish(struct unpacker *unpacker, const struct draft *draft, uint64_t *ret_bytes,
                    struct error *err);
