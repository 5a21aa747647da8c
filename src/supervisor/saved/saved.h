/* Writes a sandbox to a saved state, and makes a sandbox of one. supervisor_client/saved.h has the
 * promises. All of this blocks, so each call runs in a worker, and leaves its descriptors, mounts
 * and namespaces for that process's exit to drop. */
#pragma once

#include "supervisor/namespace/launch.h"
#include "supervisor/supervisor.h"

struct saved_task {
    const struct site *site;
    const struct supervisor_settings *settings;
    const char *id; /* of the sandbox */
    const struct sandbox_spec *spec;
    const struct saved_order *order;
};

/* The sandbox that is saved. */
struct saved_source {
    pid_t guest_pid;
    int guest_pidfd;
    uid_t root_uid;
    int disk_mount_fd;
    bool frozen;
    int lock; /* to be held by whatever works on it, CRIU included */
};

/* Both leave the freezer in either state, for the caller to set. */
int saved_write(const struct saved_task *task, const struct saved_source *source,
                uint64_t *ret_bytes, struct error *err);
/* After a saved_write() that was cut off at any point. */
int saved_mend(const struct saved_task *task, const struct saved_source *source, struct error *err);

/* In the place of sandbox_launch(), and undone like it. */
int saved_restore(const struct saved_task *task, struct launched *launched, struct error *err);

/* Text that changes if the template is built again; -ESTALE if it has gone. */
int saved_pin_template(const char *root, char ret_pin[static TEMPLATE_PIN_SIZE], struct error *err);
