/* How the supervisor starts the guest: as PID 1 and root of the sandbox, already confined, with
 * no arguments, an empty environment, and /dev/null on descriptors 0 to 2. */
#pragma once

/* Read-only in every sandbox: the guest itself and kernels/. */
#define GUEST_TOOLS "/.areia"
#define GUEST_PROGRAM GUEST_TOOLS "/areia-guest"
#define GUEST_HOST_NAME "sandbox"

/* A sandbox that keeps a workspace has it here, and is asked for its files on this "port". */
#define GUEST_VOLUME_PATH "/volume"
#define GUEST_VOLUME_PORT "volume"

/* None is close-on-exec yet. One that does not apply is closed. */
enum {
    /* A listening Unix stream socket, for HTTP. Only the gateway can reach it. */
    GUEST_FD_LISTENER = 3,
    /* A non-blocking FIFO for the sandbox's log: a line per write, "LEVEL MESSAGE\n". */
    GUEST_FD_LOG,
    /* A stream socket to the warm Python kernel, which becomes the guest's child. End of file
     * before its greeting means that there is none. */
    GUEST_FD_WARM_KERNEL,
    /* Read it from offset 0: the line "oom_kill N" counts the workload's kills for memory. */
    GUEST_FD_MEMORY_EVENTS,
    /* The guest has limits apart from the workload's, so that it can always answer. A new
     * single-threaded child joins the workload by writing "0" to each of these. */
    GUEST_FD_JOIN_FIRST,
    GUEST_FD_JOIN_LAST = GUEST_FD_JOIN_FIRST + 2,
    GUEST_FD_COUNT,
};

/* What the workload's processes write to oom_score_adj, so that they die before the guest. */
#define WORKLOAD_OOM_SCORE "500"

/* What the guest and its helpers may use on top of the workload's limits. */
#define GUEST_MEMORY_MB 128
#define GUEST_TASKS 1024
#define WORKLOAD_TASKS 1024
