#include "mcp/program.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/param.h>
#include <sys/pidfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "daemon/environment.h"

#define REPOSITORY_FOLDER "/opt/mcp"
#define LOG_TAIL_SIZE 300

static int open_log(const struct mcp_recipe *recipe, int flags)
{
    _auto_free_ char *path = xasprintf(LOG_FOLDER "/%s.log", recipe->name);

    for (char *slash = path + sizeof LOG_FOLDER; (slash = strchr(slash, '/'));)
        *slash = '-';
    return open(path, flags | O_CLOEXEC, 0600);
}

static char *folder_of(const struct mcp_recipe *recipe)
{
    return recipe->repository ? xasprintf(REPOSITORY_FOLDER "/%s", recipe->name) : xstrdup(".");
}

struct launch {
    const char *const *argv;
    const char *folder;
    int input, output; /* -1 for nothing, and for the log */
};

static int spawn_with(const struct launch *launch, int log_fd, char **variables, pid_t *ret_pid)
{
    _cleanup_(posix_spawn_file_actions_destroy) posix_spawn_file_actions_t actions;
    _cleanup_(posix_spawnattr_destroy) posix_spawnattr_t attributes;
    sigset_t all, none;

    sigfillset(&all);
    sigemptyset(&none);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGDEF |
                                              POSIX_SPAWN_SETSIGMASK);

    posix_spawn_file_actions_init(&actions);
    if (launch->input >= 0)
        posix_spawn_file_actions_adddup2(&actions, launch->input, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, launch->output >= 0 ? launch->output : log_fd,
                                     STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, log_fd, STDERR_FILENO);
    posix_spawn_file_actions_addchdir_np(&actions, launch->folder);
    return -posix_spawnp(ret_pid, launch->argv[0], &actions, &attributes,
                         (char *const *)launch->argv, variables);
}

static int spawn(const struct mcp_recipe *recipe, const struct launch *launch, pid_t *ret_pid,
                 struct error *err)
{
    _auto_environment_ struct environment variables = {0};
    struct environment own = {.entries = environ};

    while (environ[own.count])
        own.count++;
    environment_merge(&variables, &own);
    if (environment_merge_json(&variables, recipe->variables, err) < 0)
        return fail_context(err, "envs");

    _auto_close_ int log_fd = open_log(recipe, O_WRONLY | O_CREAT | O_APPEND);
    if (log_fd < 0)
        return fail_errno(err, "open its log");
    int r = spawn_with(launch, log_fd, variables.entries, ret_pid);
    return r < 0 ? fail_code(err, r, "start %s", launch->argv[0]) : 0;
}

static int run(const struct mcp_recipe *recipe, const char *const *argv, const char *folder,
               int64_t deadline, struct error *err)
{
    pid_t pid = 0;
    int status;

    if (spawn(recipe, &(struct launch){argv, folder, -1, -1}, &pid, err) < 0)
        return err->code;

    _auto_close_ int handle = pidfd_open(pid, 0);
    int r = handle < 0 ? -errno : fd_wait(handle, POLLIN, deadline);
    if (r < 0) {
        program_end(pid);
        return fail_code(err, r, "wait for it");
    }
    if (waitpid(pid, &status, 0) < 0)
        return fail_errno(err, "wait for it");
    if (WIFSIGNALED(status))
        return fail(err, -EIO, "killed by signal %d", WTERMSIG(status));
    return status ? fail(err, -EIO, "exit status %d", WEXITSTATUS(status)) : 0;
}

int program_install(const struct mcp_recipe *recipe, int64_t deadline, struct error *err)
{
    _auto_free_ char *folder = folder_of(recipe);

    if (recipe->repository && access(folder, F_OK) < 0) {
        _auto_free_ char *url = xasprintf("https://github.com/%s", recipe->repository);
        const char *clone[] = {"git", "clone", "--quiet", "--depth=1", url, folder, NULL};

        if (run(recipe, clone, "/", deadline, err) < 0)
            return fail_context(err, "git clone");
    }

    const char *install[] = {"/bin/bash", "-c", recipe->install, NULL};
    if (recipe->install && run(recipe, install, folder, deadline, err) < 0)
        return fail_context(err, "installCmd");
    return 0;
}

int program_start(const struct mcp_recipe *recipe, pid_t *ret_pid, int *ret_input, int *ret_output,
                  struct error *err)
{
    _auto_free_ char *folder = folder_of(recipe);
    const char *argv[] = {"/bin/bash", "-c", recipe->run, NULL};
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno(err, "make a pipe");
    _auto_close_ int its_input = ends[0], input = ends[1];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno(err, "make a pipe");
    _auto_close_ int output = ends[0], its_output = ends[1];

    int r = fd_set_nonblocking(input, true);
    if (r < 0)
        return fail_code(err, r, "prepare a pipe");
    if (spawn(recipe, &(struct launch){argv, folder, its_input, its_output}, ret_pid, err) < 0)
        return err->code;
    *ret_input = take_fd(&input);
    *ret_output = take_fd(&output);
    return 0;
}

void program_end(pid_t pid)
{
    kill(-pid, SIGKILL);
    waitpid(pid, NULL, 0);
}

int program_explain(const struct mcp_recipe *recipe, struct error *err)
{
    _auto_close_ int fd = open_log(recipe, O_RDONLY);
    char tail[LOG_TAIL_SIZE];

    off_t size = lseek(fd, 0, SEEK_END);
    ssize_t count = pread(fd, tail, sizeof tail, MAX(size - LOG_TAIL_SIZE, 0));
    fail_context(err, "MCP server '%.80s'", recipe->name);
    if (count > 0)
        fail(err, err->code, "%s; its log ends:\n%.*s", err->message, (int)count, tail);
    return err->code;
}
