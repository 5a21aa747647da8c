/* Turns what inotify says about a directory into E2B's events. For one thread at a time. */
#pragma once

#include <stdbool.h>

#include "daemon/files/entry.h"

/* The workload's own watchers draw on the same 128 inotify instances, if it runs as root. */
#define WATCHES_MAX 64

#define _auto_watch_ _cleanup_(watch_free)

struct watch_options {
    bool recursive, include_entry, allow_network_mounts;
};

struct watch;

/* A negative result stops the reading. */
typedef int watch_receiver(const json_t *event, void *context, struct error *err);

int watch_new(const char *path, struct watch_options options, struct watch **ret_watch,
              struct error *err);
void watch_free(struct watch **watch);

/* Readable when watch_read() has something to do. */
int watch_fd(const struct watch *watch);
/* Passes on some of the events that are waiting. Returns 0 if there were none. A watch that has
 * failed has missed events, and must not be read again. */
int watch_read(struct watch *watch, watch_receiver *receive, void *context, struct error *err);
