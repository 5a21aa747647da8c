/* Keeps the gateway and egress running. */
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/log.h"
#include "base/subprocess.h"
#include "supervisor/state.h"

#define RESTART_INTERVAL_MS 250
#define STARTING_MS 30000 /* a first run that fails this soon means a mistake in the set-up */
#define EXIT_GRACE_MS 5000

static _Noreturn void exec_service(const struct supervisor *supervisor,
                                   const struct service *service)
{
    int listener = service == &supervisor->gateway ? supervisor->listener : -1;
    int fds[] = {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO, [GATEWAY_LISTENER_FD] = listener};
    size_t count = 0;

    while (supervisor->service_arguments[count])
        count++;
    const char **argv = xcalloc(count + 3, sizeof *argv);
    argv[0] = program_invocation_name;
    argv[1] = service->name;
    memcpy(argv + 2, supervisor->service_arguments, count * sizeof *argv);

    /* Ctrl-C reaches the whole process group, and the supervisor decides what follows. */
    subprocess_reset_signals();
    (void)signal(SIGINT, SIG_IGN);
    (void)signal(SIGPIPE, SIG_IGN);
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && fd_arrange(fds, ARRAY_SIZE(fds)) == 0)
        execv("/proc/self/exe", (char *const *)argv);
    log_error("start the %s: %m", service->name);
    _exit(1);
}

static void tend(struct supervisor *supervisor, struct service *service)
{
    if (service->pid > 0)
        return;
    if (service->starts > 0 && clock_now_ms() < service->started_at + RESTART_INTERVAL_MS) {
        loop_wake_by(supervisor, service->started_at + RESTART_INTERVAL_MS);
        return;
    }

    service->starts++;
    service->started_at = clock_now_ms();
    service->pid = fork();
    if (service->pid == 0)
        exec_service(supervisor, service);
    if (service->pid < 0)
        log_error("start the %s: %m", service->name);
}

void services_tend(struct supervisor *supervisor)
{
    tend(supervisor, &supervisor->egress);
    tend(supervisor, &supervisor->gateway);
}

void services_note_exit(struct supervisor *supervisor, pid_t pid, int status)
{
    struct service *service =
        pid == supervisor->egress.pid ? &supervisor->egress : &supervisor->gateway;
    if (service->pid != pid)
        return;

    service->pid = 0;
    loop_wake_by(supervisor, 0);
    if (supervisor->mode != MODE_SERVING)
        return;
    if (WIFEXITED(status) && WEXITSTATUS(status) != 0 && service->starts == 1 &&
        clock_now_ms() < service->started_at + STARTING_MS) {
        fail(&supervisor->failure, -EIO, "the %s process could not start", service->name);
        supervisor->mode = MODE_LEAVING;
    } else if (WIFSIGNALED(status)) {
        log_warning("the %s process was ended by signal %d; restarting it", service->name,
                    WTERMSIG(status));
    } else {
        log_warning("the %s process exited with status %d; restarting it", service->name,
                    WEXITSTATUS(status));
    }
}

void services_reload(const struct supervisor *supervisor)
{
    if (supervisor->gateway.pid > 0)
        kill(supervisor->gateway.pid, SIGHUP);
}

static void stop(struct service *service)
{
    if (service->pid <= 0)
        return;

    _auto_close_ int pidfd = pidfd_open(service->pid, 0);
    kill(service->pid, SIGTERM);
    if (pidfd < 0 || fd_wait(pidfd, POLLIN, deadline_in(EXIT_GRACE_MS)) < 0)
        kill(service->pid, SIGKILL);
    waitpid(service->pid, NULL, 0);
    service->pid = 0;
}

void services_stop(struct supervisor *supervisor)
{
    stop(&supervisor->gateway);
    stop(&supervisor->egress);
}
