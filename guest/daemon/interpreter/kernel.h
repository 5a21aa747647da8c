/* One kernel: its process, its socket and its two pipes. One thread uses it at a time. */
#pragma once

#include <sys/queue.h>

#include "daemon/environment.h"
#include "daemon/interpreter/language.h"
#include "daemon/interpreter/lines.h"
#include "daemon/job.h"

#define KERNEL_READ_SIZE (64 * KIB)
#define _auto_kernel_ _cleanup_(kernel_free)

enum channel {
    CHANNEL_STDOUT,
    CHANNEL_STDERR,
    CHANNEL_LINES,
    CHANNEL_COUNT,
};

struct cell {
    struct slice code;
    struct environment variables;
};

struct kernel {
    const struct language *language;
    const char *cwd;
    struct job *job; /* the warm kernel has none until it greets */
    int fds[CHANNEL_COUNT];
    bool ended[CHANNEL_COUNT];
    int write_ends[2]; /* of the pipes, until the warm kernel has been sent them */
    bool warm;
    int executions;
    unsigned generation; /* the sandbox's, as far as the kernel knows */
    int64_t oom_kills;   /* the workload's, when the last cell began */

    struct line_reader reader;
    struct slice unread; /* lies in `storage` */
    char *storage;

    LIST_ENTRY(kernel) idle_link;
};

/* The first kernel_start() of its language takes this socket. */
void kernel_offer_warm(int socket_fd);

/* Does not wait for the greeting. `cwd` must outlive the kernel. */
int kernel_start(const struct language *language, const char *cwd, struct kernel **ret_kernel,
                 struct error *err);
/* After -ETIMEDOUT it may be called again. */
int kernel_await_greeting(struct kernel *kernel, int64_t deadline, struct error *err);
/* Kills the kernel and all that it started. */
void kernel_free(struct kernel **kernel);

/* Counts the cell and sends it, after the set-up if it is the first. Returns a negative errno. */
int kernel_send_cell(struct kernel *kernel, const struct cell *cell);
void kernel_interrupt(struct kernel *kernel);

/* None of these three blocks. The first gives what one read of a channel gives. */
struct slice kernel_read(struct kernel *kernel, enum channel channel,
                         char storage[static KERNEL_READ_SIZE]);
/* Reads at most once. The line is valid until the next call. */
bool kernel_next_line(struct kernel *kernel, struct line *ret_line);
/* Drops all that has arrived. */
void kernel_discard(struct kernel *kernel);

bool kernel_has_exited(struct kernel *kernel);
/* Stores a sentence on why a kernel that has stopped answering did so. Returns -EPIPE. */
int kernel_explain_death(struct kernel *kernel, struct error *err);
