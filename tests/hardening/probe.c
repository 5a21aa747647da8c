/* Preloaded into a test's server. When a service starts, and again at each SIGWINCH, it tries
 * harmless forms of what the service should have lost, and logs the error of each. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static const char *service, *folder;

static void report(const char *stage, const char *name, long result)
{
    dprintf(STDERR_FILENO, "probe %s %s %s %s\n", service, stage, name,
            result < 0 ? strerrorname_np(errno) : "ok");
}

static int try_open(const char *name, int flags)
{
    char path[PATH_MAX];

    (void)snprintf(path, sizeof path, "%s/%s", folder, name);
    int fd = open(*name == '/' ? name : path, flags | O_CLOEXEC, 0600);
    return fd < 0 ? fd : close(fd);
}

static int try_fork(void)
{
    pid_t child = _Fork();

    if (child == 0)
        _exit(0);
    return child < 0 ? child : waitpid(child, NULL, 0);
}

static int try_socket(int family, int type)
{
    int fd = socket(family, type, 0);
    return fd < 0 ? fd : close(fd);
}

static void probe(const char *stage)
{
    char *const nothing[] = {"", NULL};

    report(stage, "read", try_open("public", O_RDONLY));
    report(stage, "write", try_open("public", O_WRONLY));
    report(stage, "create", try_open(".", O_WRONLY | O_TMPFILE));
    report(stage, "list", try_open(".", O_RDONLY | O_DIRECTORY));
    report(stage, "hosts", try_open("/etc/hosts", O_RDONLY));
    report(stage, "exec", execve("/nonexistent", nothing, nothing + 1));
    report(stage, "fork", try_fork());
    report(stage, "trace", ptrace(PTRACE_CONT, getpid(), NULL, NULL));
    report(stage, "unshare", syscall(SYS_unshare, 0));
    report(stage, "setns", syscall(SYS_setns, -1, 0));
    report(stage, "signal", syscall(SYS_tgkill, getppid(), getppid(), 0));
    report(stage, "type", ioctl(-1, TIOCSTI, ""));
    report(stage, "packets", try_socket(AF_PACKET, SOCK_RAW));
}

static void on_signal(int number)
{
    int saved = errno;

    (void)number;
    probe("after");
    errno = saved;
}

__attribute__((constructor)) static void start(int argc, char **argv)
{
    if (argc < 2 || (strcmp(argv[1], "gateway") != 0 && strcmp(argv[1], "egress") != 0))
        return;
    service = argv[1];
    folder = getenv("PROBE_FOLDER");
    probe("before");
    (void)signal(SIGWINCH, on_signal);
}
