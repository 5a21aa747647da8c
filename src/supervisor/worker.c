/* The forked processes that build and erase sandboxes. Each sends one report and exits. */
#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/unix.h"
#include "supervisor/state.h"

#define WORKER_TIMEOUT_S 120

enum {
    WORKER_FD_REPORT = 3,
    WORKER_FD_ZYGOTE,
    WORKER_FD_COUNT
};

/* Like fork(): 0 in the worker, which keeps no descriptor but its own. */
static int fork_worker(int zygote_socket, int *ret_fd, struct error *err)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return fail_errno(err, "make a socket for a worker");

    pid_t supervisor = getpid(), pid = fork();
    if (pid == 0) {
        int fds[WORKER_FD_COUNT] = {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO, pair[1],
                                    zygote_socket};
        if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != supervisor ||
            fd_arrange(fds, WORKER_FD_COUNT) < 0 ||
            close_range(WORKER_FD_REPORT, WORKER_FD_ZYGOTE, CLOSE_RANGE_CLOEXEC) < 0)
            _exit(1);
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

static _Noreturn void send_report(const struct worker_report *report, bool with_fds)
{
    int fds[1 + NETWORK_FDS_MAX] = {report->launched.guest_pidfd};
    size_t count = with_fds ? 1 : 0;

    for (size_t i = 0; with_fds && i < NETWORK_FDS_MAX && report->launched.listeners[i] >= 0; i++)
        fds[count++] = report->launched.listeners[i];
    _exit(unix_send(WORKER_FD_REPORT, report, sizeof *report, fds, count) < 0);
}

int worker_start_builder(struct supervisor *supervisor, const struct sandbox *sandbox, int *ret_fd,
                         struct error *err)
{
    const struct record *record = &sandbox->record;
    struct template *template;

    if (template_find(supervisor, record->spec.template_name, &template, err) < 0)
        return err->code;
    int r = fork_worker(template->zygote.fd, ret_fd, err);
    if (r != 0)
        return r;

    struct worker_report report = {0};
    struct launch_order order = {
        .id = record->status.id,
        .size = record->spec.size,
        .template_root = template->root,
        .zygote_socket = template->zygote.fd < 0 ? -1 : WORKER_FD_ZYGOTE,
    };
    report.error.code = sandbox_launch(&supervisor->site, &order, &report.launched, &report.error);
    send_report(&report, report.error.code == 0);
}

int worker_start_eraser(struct supervisor *supervisor, const struct sandbox *sandbox, int *ret_fd,
                        struct error *err)
{
    int r = fork_worker(-1, ret_fd, err);
    if (r != 0)
        return r;

    struct worker_report report = {0};
    report.error.code = sandbox_erase(&supervisor->site, sandbox->record.status.id,
                                      sandbox->record.root_uid, &report.error);
    send_report(&report, false);
}

void worker_read_report(int fd, struct worker_report *ret_report)
{
    int fds[1 + NETWORK_FDS_MAX];

    if (unix_receive(fd, ret_report, sizeof *ret_report, fds, ARRAY_SIZE(fds)) !=
        sizeof *ret_report) {
        *ret_report = (struct worker_report){0};
        fail(&ret_report->error, -EIO, "the worker died or ran out of time");
    }
    ret_report->launched.guest_pidfd = fds[0];
    for (size_t i = 0; i < NETWORK_FDS_MAX; i++)
        ret_report->launched.listeners[i] = fds[1 + i];
}
