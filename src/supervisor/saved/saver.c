/* Saving and restoring, as the event loop sees them. saved/ has the work itself.
 *
 * While a sandbox is being saved, its worker owns its freezer, and RUN/saving/ID exists. If that
 * worker or the supervisor dies, a mender finds the mark and puts the sandbox back to work. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/file.h>
#include <sys/pidfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/log.h"
#include "base/unix.h"
#include "supervisor/namespace/uids.h"
#include "supervisor/saved/image.h"
#include "supervisor/saved/saved.h"
#include "supervisor/saved/survey.h"
#include "supervisor/state.h"

#define SETTLE_TRIES 2
#define SAVED_TIMEOUT_S 3500 /* its caller waits for an hour */

static char *mark_path(const struct supervisor *supervisor, const struct sandbox *sandbox)
{
    return xasprintf("%s/saving/%s", supervisor->site.instance->run, sandbox->record.status.id);
}

static struct saved_task task_for(const struct supervisor *supervisor,
                                  const struct sandbox *sandbox, const struct saved_order *order)
{
    alarm(SAVED_TIMEOUT_S);
    return (struct saved_task){
        .site = &supervisor->site,
        .settings = supervisor->settings,
        .id = sandbox->record.status.id,
        .spec = &sandbox->record.spec,
        .order = order,
    };
}

/* Without an order, it only mends. */
static _Noreturn void be_saver(const struct supervisor *supervisor, const struct sandbox *sandbox,
                               const struct saved_order *order)
{
    const struct record *record = &sandbox->record;
    const struct saved_task task = task_for(supervisor, sandbox, order);
    _auto_free_ char *mark = mark_path(supervisor, sandbox);
    struct supervisor_reply reply = {0};
    struct saved_source source = {
        .guest_pid = record->guest_pid,
        .guest_pidfd = uids_open_process(record->root_uid, record->guest_pid),
        .root_uid = record->root_uid,
        .disk_mount_fd = sandbox->disk < 0 ? -1 : WORKER_FD_TOOL,
        .frozen = record->status.frozen,
    };
    struct error *err = &reply.error;

    if (order)
        memcpy(reply.saved.id, order->id, sizeof reply.saved.id);
    source.lock = open(mark, O_RDONLY | O_CLOEXEC);
    if (source.guest_pidfd == -ESRCH || (source.lock < 0 && errno == ENOENT))
        fail(err, -ESRCH, "the sandbox has ended");
    else if (source.guest_pidfd < 0)
        fail_code(err, source.guest_pidfd, "find the guest");
    else if (source.lock < 0 || (order && flock(source.lock, LOCK_EX) < 0))
        fail_errno(err, "lock %s", mark);
    else if (order)
        err->code = saved_write(&task, &source, &reply.saved.bytes, err);
    else if (saved_mend(&task, &source, err) == 0)
        fail(err, -EIO, "the worker that was saving it died or ran out of time");
    _exit(unix_send(WORKER_FD_REPORT, &reply, sizeof reply, NULL, 0) < 0);
}

static void on_saver_done(struct supervisor *supervisor, struct watch *watch);

static int start_saver(struct supervisor *supervisor, struct sandbox *sandbox,
                       const struct saved_order *order, struct error *err)
{
    int fd, pid = worker_fork(sandbox->disk, &fd, err);

    if (pid == 0)
        be_saver(supervisor, sandbox, order);
    if (pid < 0)
        return pid;
    sandbox->saver_pidfd = pidfd_open(pid, 0);
    watch_start(supervisor, &sandbox->saver, fd, on_saver_done, sandbox);
    supervisor->saver_count++;
    return 0;
}

static void stop_saver(struct supervisor *supervisor, struct sandbox *sandbox)
{
    watch_close(supervisor, &sandbox->saver);
    close_fd(&sandbox->saver_pidfd);
    supervisor->saver_count--;
}

/* Nothing comes after this that would thaw the sandbox, so it tries more than once. */
static void settle(const struct supervisor *supervisor, const struct sandbox *sandbox, bool frozen)
{
    const struct cgroup *tree = &supervisor->site.cgroups;
    const char *id = sandbox->record.status.id;
    _auto_free_ char *mark = mark_path(supervisor, sandbox);
    struct error err;

    for (int tries = 0; tries < SETTLE_TRIES; tries++) {
        int r = cgroup_set_frozen(tree, id, frozen, &err);

        if (cgroup_release_workload(tree, id, &err) >= 0 && r >= 0)
            break;
        log_warning("%s", err.message);
    }
    unlink(mark);
}

/* The gateway has died or given up, and may have tried to delete the image before it was there. */
static void delete_unclaimed(const struct supervisor *supervisor, const struct saved_status *image)
{
    struct supervisor_request request = {.kind = REQUEST_SAVED_DELETE};
    struct errand errand = {saved_errand_run, &request, .fd = -1};
    struct error err;

    memcpy(request.saved.id, image->id, sizeof request.saved.id);
    if (worker_start_errand(supervisor, &errand, &(int){-1}, &err) < 0)
        log_warning("delete the saved state %s: %s", image->id, err.message);
}

static void on_saver_done(struct supervisor *supervisor, struct watch *watch)
{
    struct sandbox *sandbox = watch->owner;
    struct supervisor_reply reply;
    struct error err;

    bool died = unix_receive(watch->fd, &reply, sizeof reply, NULL, 0) != sizeof reply;
    stop_saver(supervisor, sandbox);
    if (died && start_saver(supervisor, sandbox, NULL, &err) == 0)
        return;
    if (died)
        reply = (struct supervisor_reply){.error = err};
    if (reply.error.code < 0)
        log_warning("save %s: %s", sandbox->record.status.id, reply.error.message);
    settle(supervisor, sandbox, sandbox->record.status.frozen);

    _auto_close_ int connection = take_fd(&sandbox->waiter);
    if (connection >= 0 && unix_send(connection, &reply, sizeof reply, NULL, 0) < 0 &&
        reply.error.code == 0)
        delete_unclaimed(supervisor, &reply.saved);
}

int saver_start(struct supervisor *supervisor, struct sandbox *sandbox,
                const struct saved_order *order, int *connection, struct error *err)
{
    _auto_free_ char *mark = mark_path(supervisor, sandbox);

    if (sandbox->saver.fd >= 0)
        return fail(err, -EBUSY, "the sandbox is being saved already");
    if (file_replace(mark, SLICE(""), 0600, false, err) < 0 ||
        start_saver(supervisor, sandbox, order, err) < 0)
        return err->code;
    sandbox->waiter = take_fd(connection);
    return 0;
}

bool saver_mend(struct supervisor *supervisor, struct sandbox *sandbox)
{
    _auto_free_ char *mark = mark_path(supervisor, sandbox);
    struct error err;

    return access(mark, F_OK) == 0 && start_saver(supervisor, sandbox, NULL, &err) == 0;
}

/* CRIU may be waiting for PID 1 alone, which cannot exit until CRIU has collected the others. */
static void kill_stray_criu(const struct sandbox *sandbox)
{
    struct process guest;

    if (process_read(sandbox->record.guest_pid, &guest) && guest.tracer > 1)
        kill(-guest.tracer, SIGKILL);
}

void saver_abandon(struct supervisor *supervisor, struct sandbox *sandbox)
{
    struct error failure;

    if (sandbox->saver.fd < 0)
        return;
    pidfd_send_signal(sandbox->saver_pidfd, SIGKILL, NULL, 0);
    stop_saver(supervisor, sandbox);
    kill_stray_criu(sandbox);
    settle(supervisor, sandbox, false);
    sandbox->has_stray_criu = true;
    fail(&failure, -ESRCH, "the sandbox was ended while it was being saved");
    requests_reply(&sandbox->waiter, NULL, &failure);
}

/* As it finishes, a CRIU that was left behind freezes its sandbox again, which then cannot die.
 * Nor can one whose thaw has failed. */
void savers_thaw_dying(const struct supervisor *supervisor)
{
    for (size_t i = 0; supervisor->in_phase[PHASE_DYING] > 0 && i < supervisor->sandbox_count;
         i++) {
        const struct sandbox *sandbox = supervisor->sandboxes[i];
        if (sandbox->record.phase != PHASE_DYING)
            continue;
        if (sandbox->has_stray_criu)
            kill_stray_criu(sandbox);
        if (sandbox->has_stray_criu || sandbox->record.status.frozen)
            settle(supervisor, sandbox, false);
    }
}

void saver_discard(struct supervisor *supervisor, struct sandbox *sandbox, int *connection)
{
    saver_abandon(supervisor, sandbox);
    sandbox_refresh_usage(supervisor, sandbox);
    sandbox->waiter = take_fd(connection);
    sandbox->record.handed_out = false;
    sandbox_end(supervisor, sandbox, END_KILLED);
}

int saver_restore(struct supervisor *supervisor, const struct supervisor_request *request,
                  int *connection, struct error *err)
{
    if (supervisor->mode != MODE_SERVING)
        return fail(err, -EBUSY, "the server is shutting down");
    if (*request->id && !roster_is_id(request->id))
        return fail(err, -EINVAL, "the id of the sandbox is malformed");
    if (roster_find(supervisor, request->id))
        return fail(err, -EEXIST, "sandbox %s exists", request->id);
    if (capacity_admit(supervisor, &request->spec.size, err) < 0)
        return err->code;

    struct sandbox *sandbox = roster_new_named(supervisor, &request->spec, request->id);
    sandbox->origin = xcalloc(1, sizeof *sandbox->origin);
    *sandbox->origin = request->saved;
    sandbox->creator = take_fd(connection);
    sandbox->asked_at = clock_now_ms();
    sandbox->timeout_ms = request->timeout_ms;
    sandboxes_start_workers(supervisor);
    return 0;
}

int saver_build(const struct supervisor *supervisor, const struct sandbox *sandbox,
                struct launched *launched, struct error *err)
{
    const struct saved_task task = task_for(supervisor, sandbox, sandbox->origin);
    return saved_restore(&task, launched, err);
}

int saved_errand_run(const struct supervisor *supervisor, struct errand *errand, struct error *err)
{
    const char *name = errand->request->saved.id;

    return errand->request->kind == REQUEST_SAVED_DELETE
               ? saved_image_delete(supervisor->site.instance, name, err)
               : saved_image_next(supervisor->site.instance, name, &errand->reply.saved, err);
}
