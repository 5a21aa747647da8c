/* The one process that runs as root. It has a single thread and parses nothing that a tenant
 * wrote; whatever can block runs in a forked worker. */
#pragma once

#include "contract/instance.h"

struct supervisor_settings {
    const char *cache;
    const char *tls_cert, *tls_key;
    const char *vm_accel;
    int64_t pool;
    int64_t max_sandboxes;
    int64_t cpu_overcommit, memory_overcommit;
    int64_t disk_reserve_mb;
    int64_t max_layer_mb;
};

extern const struct option_spec supervisor_options[];

/* Takes the instance for this process, until the descriptor is closed. -EBUSY if it is taken. */
int supervisor_lock(const struct instance *instance, int *ret_fd, struct error *err);

/* With the lock held: serves until SIGTERM, SIGINT or a request to stop. */
int supervisor_run(const struct instance *instance, const struct supervisor_settings *settings,
                   int listener_fd, char *const *service_arguments, struct error *err);

/* With the lock held: ends the sandboxes that the last server left. */
int supervisor_clean_up(const struct instance *instance, bool force, struct error *err);
