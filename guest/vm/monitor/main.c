#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"
#include "daemon/journal.h"
#include "vm/monitor/monitor.h"

static int prepare(struct monitor *monitor, struct error *err)
{
    sigset_t all;

    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    umask(022);
    if (prctl(PR_SET_DUMPABLE, 0) < 0 || fd_set_nonblocking(GUEST_FD_LISTENER, true) < 0 ||
        fd_set_nonblocking(MONITOR_FD_CALLS, true) < 0)
        return fail_errno(err, "prepare the monitor");
    /* A number that the supervisor left closed must not come to mean something else. */
    for (int fd = GUEST_FD_LISTENER; fd < GUEST_FD_COUNT; fd++)
        if (fcntl(fd, F_SETFD, FD_CLOEXEC) < 0 && open("/dev/null", O_RDWR | O_CLOEXEC) != fd)
            return fail_errno(err, "reserve descriptor %d", fd);

    monitor->changes = BUFFER(CHANGES_MAX_BYTES);
    monitor->report_fd = open(SHELL_REPORT, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (monitor->report_fd < 0)
        return fail_errno(err, "create " SHELL_REPORT);
    relay_save_report(monitor);
    return link_read_plan(&monitor->plan, err);
}

static void add_complaint(struct qemu *qemu, struct error *err)
{
    if (qemu->pid > 0)
        qemu_read_console(qemu);
    if (qemu->complaint.len > 0)
        fail(err, err->code, "%s; its last words: %s", err->message, buffer_text(&qemu->complaint));
}

static void record_failure(struct monitor *monitor, struct error *err)
{
    monitor->report.cause = err->code == -EPROTO      ? END_VM_GARBLED
                            : err->code == -ETIMEDOUT ? END_VM_HUNG
                                                      : END_VM_CRASHED;
    relay_save_report(monitor);
    add_complaint(&monitor->qemu, err);
    journal_error("the VM failed: %s", err->message);
}

static int carry_out_plan(struct monitor *monitor)
{
    struct error err = {0};

    int r = prepare(monitor, &err);
    _auto_close_ int caller = relay_await_first_call();
    if (caller < 0)
        return -ECANCELED;
    if (r == 0)
        r = monitor->plan.errand == VM_BAKE ? monitor_bake(monitor, &err)
                                            : monitor_restore(monitor, &err);
    if (r < 0)
        add_complaint(&monitor->qemu, &err);
    err.code = r;
    fd_write_all(caller, BYTES_OF(err), 0);
    return r;
}

/* When this process exits, the kernel kills QEMU. */
int main(void)
{
    static struct monitor monitor;
    struct error err = {0};

    if (getpid() != 1 || carry_out_plan(&monitor) < 0)
        return EXIT_FAILURE;
    if (monitor.plan.errand == VM_BAKE)
        return EXIT_SUCCESS;

    if (monitor_serve(&monitor, &err) < 0) {
        record_failure(&monitor, &err);
        return EXIT_FAILURE;
    }
    return file_replace(SHELL_CHANGES, buffer_slice(&monitor.changes), 0600, false, &err) < 0;
}
