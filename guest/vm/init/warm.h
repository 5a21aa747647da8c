/* Two processes wait in the snapshot: the Python kernel, and a shell that runs a few commands. The
 * first brings the libraries. The second brings what commands need into the page cache and, after a
 * restore, into an emulator's cache of translated code, while the sandbox is still in the pool.
 *
 * Each has a cue: a socket on which it writes a byte once it is ready to be saved. It reads end of
 * file there when the VM has fresh randomness, and closes it when it is fit for a tenant. */
#pragma once

#include "contract/vm.h"

enum {
    WARM_SHELL,
    WARM_KERNEL,
    WARM_COUNT,
};

struct warmers {
    int ours[WARM_COUNT], theirs[WARM_COUNT];
};

int warmers_prepare(struct warmers *warmers, struct error *err);
/* From the sandbox's first process, once that is confined. */
void warmers_start(const struct warmers *warmers, const struct vm_plan *plan, int kernel_socket,
                   int workload_door);
void warmers_await_ready(struct warmers *warmers);
int warmers_finish(struct warmers *warmers, struct error *err);
