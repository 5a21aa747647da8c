/* The gateway as a client of a sandbox's guest, whose replies may be anything. */
#pragma once

#include "sandbox/sandbox.h"

struct sandbox_process {
    const char *const *argv;
    const char *user, *cwd; /* NULL for the sandbox's own */
    json_t *env;            /* or NULL */
    int64_t deadline;       /* passing it is -ETIME */

    int (*on_output)(void *context, bool is_stderr, struct slice bytes, struct error *err);
    /* May be NULL. It is called about once a second, and its failure ends the wait. */
    int (*check_in)(void *context, struct error *err);
    void *context;
};

/* Returns its exit status, as a shell would. After a failure it may still be running. */
int sandbox_run(struct sandboxes *all, const struct sandbox *sandbox,
                const struct sandbox_process *process, struct error *err);

/* As root. `path` is absolute, and needs no encoding in a URL. */
int sandbox_write_file(struct sandboxes *all, const struct sandbox *sandbox, const char *path,
                       struct slice contents, int64_t deadline, struct error *err);
