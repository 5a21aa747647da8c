/* The forked processes that do whatever can block. Each sends one message and exits. */
#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/log.h"
#include "base/unix.h"
#include "supervisor/layers/stack.h"
#include "supervisor/microvm/shell.h"
#include "supervisor/microvm/vms.h"
#include "supervisor/namespace/changes.h"

#define WORKER_TIMEOUT_S 120
#define ERRAND_TIMEOUT_S 3600 /* it may copy a large workspace */

static void keep_only(int report_fd, int tool_fd)
{
    int fds[WORKER_FD_COUNT] = {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO, report_fd, tool_fd};

    if (fd_arrange(fds, WORKER_FD_COUNT) < 0 ||
        close_range(WORKER_FD_REPORT, WORKER_FD_TOOL, CLOSE_RANGE_CLOEXEC) < 0)
        _exit(1);
}

int worker_fork(int tool_fd, int *ret_fd, struct error *err)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return fail_errno(err, "make a socket for a worker");

    pid_t supervisor = getpid(), pid = fork();
    if (pid == 0) {
        if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != supervisor)
            _exit(1);
        keep_only(pair[1], tool_fd);
        alarm(WORKER_TIMEOUT_S);
        return 0;
    }

    _auto_close_ int ours = pair[0];
    close_fd(&pair[1]);
    if (pid < 0)
        return fail_errno(err, "start a worker");
    *ret_fd = take_fd(&ours);
    return pid;
}

/* The descriptors end at the first -1. */
static _Noreturn void send_report(const struct worker_report *report, const int *fds, size_t most)
{
    size_t count = 0;

    while (report->error.code == 0 && count < most && fds[count] >= 0)
        count++;
    _exit(unix_send(WORKER_FD_REPORT, report, sizeof *report, fds, count) < 0);
}

void worker_read_report(int fd, struct worker_report *ret_report, int *ret_fds, size_t fd_count)
{
    if (unix_receive(fd, ret_report, sizeof *ret_report, ret_fds, fd_count) != sizeof *ret_report) {
        *ret_report = (struct worker_report){0};
        fail(&ret_report->error, -EIO, "the worker died or ran out of time");
    }
}

static _Noreturn void report_launch(struct worker_report *report, const struct launched *launched)
{
    report->guest_pid = launched->guest_pid;
    report->root_uid = launched->root_uid;
    send_report(report, launched->fds, LAUNCHED_FD_COUNT);
}

static int start_restorer(const struct supervisor *supervisor, const struct sandbox *sandbox,
                          int *ret_fd, struct error *err)
{
    struct launched launched = {0};
    struct worker_report report = {0};

    int r = worker_fork(-1, ret_fd, err);
    if (r != 0)
        return r;
    report.error.code = saver_build(supervisor, sandbox, &launched, &report.error);
    report_launch(&report, &launched);
}

int worker_start_builder(struct supervisor *supervisor, const struct sandbox *sandbox, int *ret_fd,
                         struct error *err)
{
    const struct record *record = &sandbox->record;
    struct template *template;

    if (sandbox->origin)
        return start_restorer(supervisor, sandbox, ret_fd, err);
    if (template_find(supervisor, record->spec.template_name, &template, err) < 0)
        return err->code;
    template->pools_vms_too |= sandbox_is_vm(sandbox);
    int r = worker_fork(template->zygote.fd, ret_fd, err);
    if (r != 0)
        return r;

    struct launched launched = {0};
    struct worker_report report = {0};
    struct launch_order order = {
        .id = record->status.id,
        .size = record->spec.size,
        .template_root = template->root,
        .zygote_socket = template->zygote.fd < 0 ? -1 : WORKER_FD_TOOL,
    };
    report.error.code = sandbox_is_vm(sandbox)
                            ? vm_launch(supervisor, template, record, &launched, &report.error)
                            : sandbox_launch(&supervisor->site, &order, &launched, &report.error);
    report_launch(&report, &launched);
}

static int list_changes(const struct sandbox *sandbox, const char *template_root, int *ret_fd,
                        struct error *err)
{
    if (sandbox_is_vm(sandbox))
        return shell_read_changes(WORKER_FD_TOOL, ret_fd, err);
    return stack_reveal(template_root, err)
               ?: changes_list(WORKER_FD_TOOL, template_root, ret_fd, err);
}

int worker_start_eraser(struct supervisor *supervisor, const struct sandbox *sandbox, int *ret_fd,
                        struct error *err)
{
    const struct record *record = &sandbox->record;
    const struct site *site = &supervisor->site;

    int r = worker_fork(sandbox->disk, ret_fd, err);
    if (r != 0)
        return r;

    struct worker_report report = {0};
    struct error *failure = &report.error;
    int changes = -1;
    _auto_free_ char *template_root = stack_locate(site->instance, record->spec.template_name);

    r = sandbox_vacate(site, record->status.id, record->root_uid, failure);
    if (r == 0 && record->handed_out && sandbox->disk >= 0 && template_root &&
        list_changes(sandbox, template_root, &changes, failure) < 0)
        log_warning("%s: %s", record->status.id, failure->message);
    if (sandbox->disk >= 0)
        close(WORKER_FD_TOOL);
    failure->code = r ?: sandbox_erase_disk(site, record->status.id, failure);
    send_report(&report, &changes, 1);
}

/* An errand outlives the supervisor and Ctrl-C, because its work may be nearly done. */
int worker_start_errand(const struct supervisor *supervisor, struct errand *errand, int *connection,
                        struct error *err)
{
    pid_t pid = fork();
    if (pid < 0)
        return fail_errno(err, "start a worker");
    if (pid > 0) {
        close_fd(connection);
        return 0;
    }

    keep_only(*connection, errand->fd);
    setsid();
    alarm(ERRAND_TIMEOUT_S);
    errand->fd = errand->fd < 0 ? -1 : WORKER_FD_TOOL;
    errand->result_fd = -1;
    if (errand->run(supervisor, errand, err) < 0)
        errand->reply.error = *err;
    _exit(unix_send(WORKER_FD_REPORT, &errand->reply, sizeof errand->reply, &errand->result_fd,
                    errand->result_fd >= 0) < 0);
}
