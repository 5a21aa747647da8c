/* The pipes or the terminal between the guest and a process. */
#pragma once

#include <stdbool.h>
#include <sys/ioctl.h>

#include "daemon/account.h"

#define WIRING_NONE ((struct wiring){{-1, -1, -1}, {-1, -1, -1}})

/* Both are indexed as the process sees them: input, output, errors. Unused ones are -1. */
struct wiring {
    int ours[3]; /* these do not block */
    int theirs[3];
};

/* They belong to `owner`, who may then reopen them as /dev/stdout and the like. After a failure
 * the wiring must still be closed. */
int wiring_open_pipes(struct wiring *wiring, bool with_input, const struct account *owner,
                      struct error *err);
int wiring_open_terminal(struct wiring *wiring, const struct winsize *size,
                         const struct account *owner, struct error *err);

void wiring_close_theirs(struct wiring *wiring);
void wiring_close(struct wiring *wiring);
