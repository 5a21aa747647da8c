/* Runs a program in a sandbox as if it ran here. */
#pragma once

#include "cli/client/output.h"
#include "cli/client/remote.h"

struct process {
    const char *script;      /* for `bash -l -c`; NULL for an interactive shell */
    const char *const *args; /* its "$@": NULL-terminated, or NULL */
    const char *user, *cwd;  /* optional */
    json_t *env;             /* optional */
    int64_t timeout_s;       /* 0 for none; -ETIME once it passes */
    int input_fd;            /* negative for none */
    bool terminal;           /* gives it a PTY, and makes `input_fd` raw if that is a terminal */
    struct output output;
};

#define PROCESS_EXEC_ARGS "exec -- \"$@\""

/* Returns its exit status, as a shell would. If we have to give up, the program is killed. */
int process_run(const struct remote_sandbox *sandbox, const struct process *process,
                struct error *err);
