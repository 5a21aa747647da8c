/* The first process of a shell: it starts QEMU, relays for the VM, and ends it when it fails. */
#pragma once

#include "vm/link.h"
#include "vm/monitor/qemu.h"

struct monitor {
    struct vm_plan plan;
    struct qemu qemu;
    struct mux *mux;
    uint32_t heard; /* a bit for each kind of note that has come */
    int64_t ahead_ms;
    struct vm_report report;
    int report_fd;
    struct buffer changes;
};

/* relay.c */
int relay_open(void *monitor, struct slice request, struct buffer *greeting);
bool relay_note(void *context, struct slice bytes);
/* Each takes a waiting connection from its listener. */
void relay_accept_guest(struct monitor *monitor);
int relay_accept_call(struct monitor *monitor, struct error *err);
/* Returns the connection of the VM_CALL_START, or -1. */
int relay_await_first_call(void);
void relay_save_report(const struct monitor *monitor);

/* watch.c */
static inline bool monitor_has_heard(const struct monitor *monitor, enum note_kind kind)
{
    return monitor->heard & (1U << kind);
}
int monitor_start_vm(struct monitor *monitor, struct error *err);
int monitor_await(struct monitor *monitor, enum note_kind kind, int64_t patience_ms,
                  struct error *err);
/* Until SIGTERM or the VM's end. -EPIPE: it crashed. -ETIMEDOUT: it hung. -EPROTO: it sent garbage.
 */
int monitor_serve(struct monitor *monitor, struct error *err);

/* snapshot.c */
int monitor_bake(struct monitor *monitor, struct error *err);
int monitor_restore(struct monitor *monitor, struct error *err);
/* Fails only if the VM cannot go on. */
int monitor_save(struct monitor *monitor, int caller, bool with_memory, struct error *err);
