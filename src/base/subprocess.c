#include "base/subprocess.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static int spawn(const char *const *argv, int input_fd, pid_t *ret_pid)
{
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    sigset_t signals;

    posix_spawn_file_actions_init(&files);
    if (input_fd >= 0)
        posix_spawn_file_actions_adddup2(&files, input_fd, STDIN_FILENO);
    else
        posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_adddup2(&files, STDERR_FILENO, STDOUT_FILENO);

    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(&attributes, &signals);
    sigfillset(&signals);
    posix_spawnattr_setsigdefault(&attributes, &signals);

    int r = posix_spawnp(ret_pid, argv[0], &files, &attributes, (char *const *)argv, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    return -r;
}

int subprocess_run(const char *const *argv, int input_fd, struct error *err)
{
    pid_t pid;
    int status;

    int r = spawn(argv, input_fd, &pid);
    if (r < 0)
        return fail_code(err, r, "run %s", argv[0]);
    if (TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
        return fail_errno(err, "wait for %s", argv[0]);
    if (WIFSIGNALED(status))
        return fail(err, -EIO, "%s was ended by signal %d", argv[0], WTERMSIG(status));
    if (WEXITSTATUS(status) != 0)
        return fail(err, -EIO, "%s failed with status %d", argv[0], WEXITSTATUS(status));
    return 0;
}

void subprocess_reset_signals(void)
{
    sigset_t none;

    for (int number = 1; number < NSIG; number++)
        (void)signal(number, SIG_DFL);
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

int subprocess_remove_tree(const char *path, struct error *err)
{
    const char *const argv[] = {"rm", "-rf", "--one-file-system", "--", path, NULL};
    return subprocess_run(argv, -1, err);
}
