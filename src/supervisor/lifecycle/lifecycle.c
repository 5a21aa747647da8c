/* Moves each sandbox through the phases of state.h. */
#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/statfs.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/log.h"
#include "supervisor/microvm/vms.h"

#define WORKERS_PER_CPU 2
#define FIRST_RETRY_MS 50
#define RETRY_MS 5000

static void save_or_log(const struct supervisor *supervisor, const struct sandbox *sandbox)
{
    struct error err;

    if (roster_save(supervisor, sandbox, &err) < 0)
        log_error("%s", err.message);
}

static void refuse_creator(struct sandbox *sandbox, int code, const char *reason)
{
    struct error failure;

    fail(&failure, code, "the sandbox could not be started: %s", reason);
    requests_reply(&sandbox->creator, NULL, &failure);
}

void sandbox_refresh_usage(const struct supervisor *supervisor, struct sandbox *sandbox)
{
    struct sandbox_usage *usage = &sandbox->record.status.usage;
    _auto_free_ char *root = xasprintf("/proc/%d/root", sandbox->record.guest_pid);
    struct statfs disk;

    cgroup_read_usage(&supervisor->site.cgroups, sandbox->record.status.id, usage);
    if (sandbox_is_vm(sandbox)) {
        vm_refine_usage(sandbox, usage);
    } else if (sandbox->guest.fd >= 0 && statfs(root, &disk) == 0) {
        usage->disk_total_bytes = disk.f_blocks * (uint64_t)disk.f_bsize;
        usage->disk_used_bytes = (disk.f_blocks - disk.f_bfree) * (uint64_t)disk.f_bsize;
    }
}

void sandbox_end(struct supervisor *supervisor, struct sandbox *sandbox, enum end_cause cause)
{
    struct record *record = &sandbox->record;
    struct error err;

    if (record->status.cause != END_NONE)
        return;
    refuse_creator(sandbox, -EBUSY, "it was ended first");
    if (record->phase == PHASE_QUEUED) {
        roster_remove(supervisor, sandbox);
        return;
    }

    saver_abandon(supervisor, sandbox);
    record->status.cause = cause;
    record->status.ended_unix_ms = clock_unix_ms();
    if (sandbox->worker.fd >= 0)
        return; /* on_built() sees the cause */

    if (record->handed_out)
        sandbox_refresh_usage(supervisor, sandbox);
    roster_set_phase(supervisor, sandbox, sandbox->guest.fd >= 0 ? PHASE_DYING : PHASE_DEAD);
    save_or_log(supervisor, sandbox);
    /* When PID 1 dies, the kernel kills the rest of its namespace. */
    if (sandbox->guest.fd >= 0 && sandbox_is_vm(sandbox) && record->handed_out)
        vm_dismiss(supervisor, sandbox);
    else if (sandbox->guest.fd >= 0)
        pidfd_send_signal(sandbox->guest.fd, SIGKILL, NULL, 0);
    else
        loop_wake_by(supervisor, 0);
    /* On cgroup v1 a frozen process does not even die. */
    if (record->status.frozen &&
        cgroup_set_frozen(&supervisor->site.cgroups, record->status.id, false, &err) < 0)
        log_warning("%s", err.message);
}

static void on_guest_exit(struct supervisor *supervisor, struct watch *watch)
{
    struct sandbox *sandbox = watch->owner;
    struct sandbox_status *status = &sandbox->record.status;

    watch_close(supervisor, watch);
    for (size_t i = 0; i < NETWORK_FDS_MAX; i++)
        close_fd(&sandbox->listeners[i]);

    if (status->cause == END_NONE) {
        bool starved = cgroup_guest_was_oom_killed(&supervisor->site.cgroups, status->id);
        log_warning("the guest of %s has exited by itself", status->id);
        if (!sandbox->record.handed_out)
            pool_back_off(supervisor, sandbox);
        sandbox_end(supervisor, sandbox,
                    starved                  ? END_OUT_OF_MEMORY
                    : sandbox_is_vm(sandbox) ? vm_end_cause(supervisor, sandbox)
                                             : END_GUEST_EXITED);
    } else if (sandbox_is_vm(sandbox)) {
        vm_refine_usage(sandbox, &status->usage);
    }
    if (sandbox->record.handed_out)
        pool_hurry(supervisor);
    roster_set_phase(supervisor, sandbox, PHASE_DEAD);
    sandboxes_start_workers(supervisor);
}

void sandbox_watch_guest(struct supervisor *supervisor, struct sandbox *sandbox, int pidfd)
{
    watch_start(supervisor, &sandbox->guest, pidfd, on_guest_exit, sandbox);
}

void sandbox_hand_out(struct supervisor *supervisor, struct sandbox *sandbox)
{
    struct error err;

    roster_set_phase(supervisor, sandbox, PHASE_RUNNING);
    sandbox->record.handed_out = true;
    sandbox->record.deadline = deadline_in(sandbox->timeout_ms);
    loop_wake_by(supervisor, sandbox->record.deadline);

    if (roster_save(supervisor, sandbox, &err) < 0)
        refuse_creator(sandbox, -EIO, err.message);
    if (requests_reply(&sandbox->creator, &sandbox->record.status, NULL) < 0) {
        sandbox->record.handed_out = false;
        sandbox_end(supervisor, sandbox, END_KILLED);
    }
}

static void give_up_building(struct supervisor *supervisor, struct sandbox *sandbox,
                             const struct error *reason)
{
    bool exhausted = reason->code == -ENOSPC || reason->code == -EAGAIN ||
                     reason->code == -ENOMEM || reason->code == -EMFILE;

    log_error("build a sandbox of %s: %s", sandbox->record.spec.template_name, reason->message);
    if (sandbox->origin) {
        /* It is told once the id is free again. */
        sandbox->waiter = take_fd(&sandbox->creator);
        fail(&sandbox->failure, exhausted ? -EBUSY : reason->code, "%s", reason->message);
    } else {
        pool_back_off(supervisor, sandbox);
    }
    int code = exhausted ? -EBUSY : reason->code == -ESTALE ? -ESTALE : -EIO;
    refuse_creator(sandbox, code, reason->message);
    sandbox_end(supervisor, sandbox, END_KILLED);
}

static void on_built(struct supervisor *supervisor, struct watch *watch)
{
    struct sandbox *sandbox = watch->owner;
    struct record *record = &sandbox->record;
    enum end_cause ended_meanwhile = record->status.cause;
    struct worker_report report;
    int fds[LAUNCHED_FD_COUNT];

    worker_read_report(watch->fd, &report, fds, ARRAY_SIZE(fds));
    watch_close(supervisor, watch);
    record->status.cause = END_NONE;
    record->guest_pid = report.guest_pid;
    record->root_uid = report.root_uid;
    sandbox->disk = fds[LAUNCHED_FD_DISK];
    memcpy(sandbox->listeners, fds + LAUNCHED_FD_LISTENERS, sizeof sandbox->listeners);
    if (fds[LAUNCHED_FD_GUEST] >= 0)
        sandbox_watch_guest(supervisor, sandbox, fds[LAUNCHED_FD_GUEST]);
    else if (report.error.code == 0)
        fail(&report.error, -EMFILE, "the supervisor is out of descriptors");

    if (report.error.code < 0)
        give_up_building(supervisor, sandbox, &report.error);
    else if (ended_meanwhile != END_NONE)
        sandbox_end(supervisor, sandbox, ended_meanwhile);
    else if (sandbox->creator >= 0)
        sandbox_hand_out(supervisor, sandbox);
    else
        roster_set_phase(supervisor, sandbox, PHASE_POOLED);
    roster_drop_origin(sandbox);
    sandboxes_start_workers(supervisor);
}

static void start_building(struct supervisor *supervisor, struct sandbox *sandbox)
{
    struct error err;
    int fd;

    /* The record comes first, so that a later supervisor knows what to clean up. */
    roster_set_phase(supervisor, sandbox, PHASE_BUILDING);
    if (roster_save(supervisor, sandbox, &err) < 0 ||
        worker_start_builder(supervisor, sandbox, &fd, &err) < 0)
        give_up_building(supervisor, sandbox, &err);
    else
        watch_start(supervisor, &sandbox->worker, fd, on_built, sandbox);
}

static void retry_erasing(struct supervisor *supervisor, struct sandbox *sandbox,
                          const struct error *reason)
{
    log_error("erase %s: %s", sandbox->record.status.id, reason->message);
    roster_set_phase(supervisor, sandbox, PHASE_DEAD);
    sandbox->not_before = deadline_in(sandbox->not_before ? RETRY_MS : FIRST_RETRY_MS);
    loop_wake_by(supervisor, sandbox->not_before);
    if (supervisor->mode != MODE_SERVING)
        supervisor->failure = *reason;
}

static void on_erased(struct supervisor *supervisor, struct watch *watch)
{
    struct sandbox *sandbox = watch->owner;
    struct worker_report report;

    worker_read_report(watch->fd, &report, &sandbox->changes, 1);
    watch_close(supervisor, watch);
    if (report.error.code < 0) {
        retry_erasing(supervisor, sandbox, &report.error);
    } else if (sandbox->record.handed_out) {
        roster_set_phase(supervisor, sandbox, PHASE_ERASED);
        save_or_log(supervisor, sandbox);
        sandboxes_report_end(supervisor);
    } else {
        roster_remove(supervisor, sandbox);
    }
    sandboxes_start_workers(supervisor);
}

static void start_erasing(struct supervisor *supervisor, struct sandbox *sandbox)
{
    struct error err;
    int fd;

    roster_set_phase(supervisor, sandbox, PHASE_ERASING);
    if (worker_start_eraser(supervisor, sandbox, &fd, &err) < 0) {
        retry_erasing(supervisor, sandbox, &err);
        return;
    }
    /* The eraser's copy is the last, so the unmount falls to it. */
    close_fd(&sandbox->disk);
    watch_start(supervisor, &sandbox->worker, fd, on_erased, sandbox);
}

/* The one that a client has waited for longest, or else one for the pool. A restore can take
 * minutes, so restores and creates each have `most` builders. */
static struct sandbox *next_to_build(struct supervisor *supervisor, bool restores, size_t most)
{
    struct sandbox *best = NULL;
    size_t building = 0;

    for (size_t i = 0; i < supervisor->sandbox_count; i++) {
        struct sandbox *sandbox = supervisor->sandboxes[i];
        if ((sandbox->origin != NULL) != restores)
            continue;
        building += sandbox->record.phase == PHASE_BUILDING;
        if (sandbox->record.phase == PHASE_QUEUED &&
            (!best || sandbox->asked_at < best->asked_at) &&
            !vm_awaits_snapshot(supervisor, sandbox))
            best = sandbox;
    }
    return building < most ? best : NULL;
}

void sandboxes_start_workers(struct supervisor *supervisor)
{
    const size_t *in_phase = supervisor->in_phase;
    size_t most = (size_t)supervisor->host_cpus * WORKERS_PER_CPU;
    int64_t now = clock_now_ms();

    savers_thaw_dying(supervisor);
    for (struct sandbox *next;
         in_phase[PHASE_QUEUED] > 0 &&
         (next = next_to_build(supervisor, false, most) ?: next_to_build(supervisor, true, most));)
        start_building(supervisor, next);

    for (size_t i = 0; i < supervisor->sandbox_count; i++) {
        struct sandbox *sandbox = supervisor->sandboxes[i];
        if (in_phase[PHASE_DEAD] == 0 || in_phase[PHASE_ERASING] >= most)
            break;
        if (sandbox->record.phase == PHASE_DEAD && sandbox->not_before <= now)
            start_erasing(supervisor, sandbox);
    }
}

void sandboxes_expire(struct supervisor *supervisor)
{
    int64_t now = clock_now_ms();

    for (size_t i = 0; i < supervisor->sandbox_count; i++) {
        struct sandbox *sandbox = supervisor->sandboxes[i];
        if (sandbox->record.phase != PHASE_RUNNING || sandbox->record.status.frozen)
            continue;
        if (sandbox->record.deadline <= now)
            sandbox_meet_deadline(supervisor, sandbox);
        else
            loop_wake_by(supervisor, sandbox->record.deadline);
    }
}

void sandboxes_report_end(struct supervisor *supervisor)
{
    if (supervisor->in_phase[PHASE_ERASED] == 0)
        return;

    for (size_t i = 0; supervisor->end_waiter >= 0 && i < supervisor->sandbox_count; i++)
        if (supervisor->sandboxes[i]->record.phase == PHASE_ERASED)
            requests_reply(&supervisor->end_waiter, &supervisor->sandboxes[i]->record.status, NULL);
}
