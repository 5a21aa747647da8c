#include "vault/master.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <signal.h>
#include <sodium.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/random.h"

#define KEY_PREFIX "areia-master-1-"
#define CREDENTIAL_NAME "areia-master-key"
#define COMMAND_TIMEOUT_MS 30000

const struct option_spec master_options[] = {
    {OPTION_PATH, offsetof(struct master_settings, file), "master-key-file", .placeholder = "FILE",
     .help = "The vault's master key; by default the systemd credential " CREDENTIAL_NAME
             ", or else master.key in the data folder"},
    {OPTION_TEXT, offsetof(struct master_settings, command), "master-key-command",
     .placeholder = "COMMAND", .help = "A shell command that prints the master key instead"},
    {0},
};

void master_keys_wipe(struct master_keys *keys)
{
    explicit_bzero(keys, sizeof *keys);
}

void master_keys_add(struct master_keys *keys)
{
    assert(keys->count < MASTER_KEYS_MAX);
    memmove(keys->seeds[1], keys->seeds[0], keys->count++ * MASTER_KEY_SIZE);
    random_bytes(keys->seeds[0], MASTER_KEY_SIZE);
}

void master_keys_format(const struct master_keys *keys, struct buffer *text)
{
    char hex[2 * MASTER_KEY_SIZE + 1];

    buffer_reserve(text, MASTER_KEYS_MAX * (sizeof KEY_PREFIX + sizeof hex));
    for (size_t i = 0; i < keys->count; i++)
        buffer_printf(text, KEY_PREFIX "%s\n",
                      sodium_bin2hex(hex, sizeof hex, keys->seeds[i], MASTER_KEY_SIZE));
    explicit_bzero(hex, sizeof hex);
}

static int parse_keys(struct slice text, struct master_keys *keys, struct error *err)
{
    struct slice line;

    for (int number = 1; slice_take_field(&text, '\n', &line); number++) {
        line = slice_trim(line);
        if (line.len == 0)
            continue;
        if (keys->count == MASTER_KEYS_MAX)
            return fail(err, -EINVAL, "there are more than %d keys", MASTER_KEYS_MAX);
        if (!slice_take_prefix(&line, KEY_PREFIX) || line.len != 2 * (size_t)MASTER_KEY_SIZE ||
            sodium_hex2bin(keys->seeds[keys->count++], MASTER_KEY_SIZE, line.ptr, line.len, NULL,
                           NULL, NULL) != 0)
            return fail(err, -EINVAL, "line %d is not a key from 'areia vault keygen'", number);
    }
    return keys->count > 0 ? 0 : fail(err, -EINVAL, "there is no key");
}

static int read_private_file(const char *path, struct buffer *text, struct error *err)
{
    struct stat st;

    _auto_close_ int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &st) < 0)
        return fail_errno(err, "open");
    if (st.st_uid != geteuid() || (st.st_mode & 077))
        return fail(err, -EPERM, "others can use the file; give it to root, with mode 600");

    int r = fd_read_all(fd, text, NO_DEADLINE);
    return r < 0 ? fail_code(err, r, "read") : 0;
}

/* Returns the pid, which leads a process group. */
static pid_t spawn_shell(const char *command, int output_fd)
{
    char *const argv[] = {"sh", "-c", (char *)command, NULL};
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t none;
    pid_t pid;

    sigemptyset(&none);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, output_fd, STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
    int r = posix_spawn(&pid, "/bin/sh", &actions, &attributes, argv, environ);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return r == 0 ? pid : -r;
}

static int read_command(const char *command, struct buffer *text, struct error *err)
{
    int ends[2], status = 0;

    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno(err, "make a pipe");
    _auto_close_ int output = ends[0];
    pid_t pid = spawn_shell(command, ends[1]);
    close(ends[1]);
    if (pid < 0)
        return fail_code(err, pid, "start it");

    fd_set_nonblocking(output, true);
    int r = fd_read_all(output, text, deadline_in(COMMAND_TIMEOUT_MS));
    if (r < 0)
        kill(-pid, SIGKILL);
    if (TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
        return fail_errno(err, "wait for it");
    if (r < 0)
        return fail_code(err, r, "read its output");
    if (status != 0)
        return fail(err, -EIO, "it failed with status %d",
                    WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
    return 0;
}

static char *credential_path(void)
{
    const char *folder = getenv("CREDENTIALS_DIRECTORY");
    _auto_free_ char *path = folder ? xasprintf("%s/" CREDENTIAL_NAME, folder) : NULL;

    return path && access(path, F_OK) == 0 ? take_ptr(&path) : NULL;
}

char *master_file_path(const struct master_settings *settings, const char *data_dir)
{
    _auto_free_ char *credential = credential_path();

    if (settings->file)
        return xstrdup(settings->file);
    return settings->command || credential ? NULL : xasprintf("%s/master.key", data_dir);
}

int master_keys_read(const struct master_settings *settings, const char *data_dir,
                     struct master_keys *ret_keys, struct error *err)
{
    _auto_free_ char *path = master_file_path(settings, data_dir);
    _auto_wipe_buffer_ struct buffer text = BUFFER(MASTER_TEXT_MAX);
    _auto_wipe_master_ struct master_keys keys = {0};
    int r;

    if (settings->file && settings->command)
        return fail(err, -EINVAL, "give --master-key-file or --master-key-command, not both");

    buffer_reserve(&text, text.max);
    if (settings->command) {
        r = read_command(settings->command, &text, err);
    } else if (path) {
        r = read_private_file(path, &text, err);
    } else {
        path = credential_path();
        r = file_read(AT_FDCWD, path, &text, err);
    }
    if (r < 0 || parse_keys(buffer_slice(&text), &keys, err) < 0)
        return fail_context(err, "master key from %s", path ? path : "--master-key-command");
    *ret_keys = keys;
    return 0;
}

int master_file_lock(const char *data_dir, struct error *err)
{
    _auto_free_ char *path = xasprintf("%s/master.key.lock", data_dir);
    _auto_close_ int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);

    return fd < 0 || flock(fd, LOCK_EX) < 0 ? fail_errno(err, "lock %s", path) : take_fd(&fd);
}

/* Unlike file_replace() it has one name for its draft, so that a crash cannot leave a copy of a key
 * behind for good, and it follows a link, which may be what keeps the key off the data disk. */
int master_file_write(const char *path, const struct master_keys *keys, struct error *err)
{
    _auto_wipe_buffer_ struct buffer text = BUFFER(MASTER_TEXT_MAX);
    _auto_free_ char *target = realpath(path, NULL);
    if (!target)
        target = xstrdup(path);
    _auto_free_ char *draft = xasprintf("%s.draft", target);

    master_keys_format(keys, &text);
    unlink(draft);
    _auto_close_ int fd = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0 || fd_write_all(fd, buffer_slice(&text), NO_DEADLINE) < 0 || fsync(fd) < 0 ||
        rename(draft, target) < 0)
        return fail_errno(err, "write %s", target);

    _auto_close_ int folder = open(dirname(draft), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return folder < 0 || fsync(folder) < 0 ? fail_errno(err, "sync the folder of %s", target) : 0;
}

static int make_file_if_missing(const char *path, const char *data_dir, struct error *err)
{
    _auto_wipe_master_ struct master_keys keys = {0};
    struct stat st;

    _auto_close_ int lock = master_file_lock(data_dir, err);
    if (lock < 0)
        return lock;
    if (lstat(path, &st) == 0 || errno != ENOENT)
        return 0;
    master_keys_add(&keys);
    return master_file_write(path, &keys, err);
}

int master_keys_load(const struct master_settings *settings, const char *data_dir,
                     struct master_keys *ret_keys, struct error *err)
{
    /* A file that was named and is missing is more likely a volume that is not mounted. */
    _auto_free_ char *path = settings->file ? NULL : master_file_path(settings, data_dir);

    int r = path ? make_file_if_missing(path, data_dir, err) : 0;
    return r < 0 ? r : master_keys_read(settings, data_dir, ret_keys, err);
}
