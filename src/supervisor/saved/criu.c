#include "supervisor/saved/criu.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <poll.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/subprocess.h"
#include "contract/guest.h"
#include "supervisor/namespace/network.h"
#include "supervisor/payload.h"
#include "supervisor/saved/files.h"

#define ARGUMENTS_MAX MIB
#define JAIL "lower" /* any folder of the stage would do */
#define HOOK CRIU_MOUNTS "/hook"
#define EXIT_NOT_STARTED 127
#define CHECK_MS 20
#define PATIENCE_MS 120000
#define PATIENCE_MS_PER_MB 20

/* CRIU's standard output and input lead to the worker. If that has died, the hook fails. */
static const char hook[] =
    "#!/bin/sh\n"
    "case $CRTOOLS_SCRIPT_ACTION in post-dump | setup-namespaces | post-restore)\n"
    "    echo \"$CRTOOLS_SCRIPT_ACTION $CRTOOLS_INIT_PID\" >/proc/$PPID/fd/1 &&\n"
    "        read -r _ </proc/$PPID/fd/0\n"
    "esac\n";

static char *tools_root(const struct saved_task *task)
{
    return xasprintf("%s/templates/tools/rootfs", task->site->instance->run);
}

int criu_install(const struct saved_task *task, struct error *err)
{
    _auto_free_ char *root = tools_root(task);

    if (access(root, F_OK) == 0)
        return 0;
    return payload_build_templates(task->site->instance, task->settings->cache, "tools", err);
}

void criu_add(struct criu *criu, const char *format, ...)
{
    _auto_free_ char *text = NULL;
    va_list values;

    va_start(values, format);
    if (vasprintf(&text, format, values) < 0)
        abort();
    va_end(values);
    buffer_append(&criu->arguments, (struct slice){text, strlen(text) + 1});
}

int criu_add_mount(struct criu *criu, const char *name, int tree)
{
    if (tree < 0)
        return tree;
    slice_copy(slice_of(name), criu->mounts[criu->mount_count].name, sizeof criu->mounts->name);
    criu->mounts[criu->mount_count++].tree = tree;
    return 0;
}

int criu_add_fd(struct criu *criu, int fd)
{
    criu->fds = xreallocarray(criu->fds, (size_t)criu->fd_count + 1, sizeof *criu->fds);
    criu->fds[criu->fd_count] = fd;
    return criu->fd_count++;
}

void criu_prepare(struct criu *criu, const struct saved_task *task, const char *verb)
{
    /* We make the cgroups and the network ourselves. With both ends of every connection stopped or
     * doomed, the network needs no lock. Sizes are compared so that root parses no tenant's ELF. */
    static const char *const always[] = {
        "--no-default-config",
        "-v1",
        "--work-dir=/tmp",
        "--action-script=" HOOK,
        "--images-dir=" CRIU_MOUNTS "/" CRIU_IMAGES,
        "--manage-cgroups=ignore",
        "--empty-ns=net",
        "--network-lock=skip",
        "--tcp-established",
        "--file-locks",
        "--file-validation=filesize",
    };

    *criu = (struct criu){.task = task, .arguments = BUFFER(ARGUMENTS_MAX)};
    criu_add(criu, "criu");
    criu_add(criu, "%s", verb);
    for (size_t i = 0; i < ARRAY_SIZE(always); i++)
        criu_add(criu, "%s", always[i]);
    for (int standard = 0; standard <= STDERR_FILENO; standard++)
        criu_add_fd(criu, -1);
}

static int bind_folder(const char *source, const char *target, unsigned long flags)
{
    return mount(source, target, NULL, MS_BIND, NULL)
               ?: mount(NULL, target, NULL, MS_REMOUNT | MS_BIND | MS_NOSUID | MS_NODEV | flags,
                        NULL);
}

static int mount_given(const struct criu *criu)
{
    for (size_t i = 0; i < criu->mount_count; i++) {
        _auto_free_ char *path = xasprintf(JAIL CRIU_MOUNTS "/%s", criu->mounts[i].name);
        if (mkdir(path, 0755) < 0 ||
            move_mount(criu->mounts[i].tree, "", AT_FDCWD, path, MOVE_MOUNT_F_EMPTY_PATH) < 0)
            return -1;
    }
    return 0;
}

static int enter_jail(const struct criu *criu, struct error *err)
{
    _auto_free_ char *root = tools_root(criu->task);

    if (unshare(CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS) < 0 ||
        mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0 || chdir(criu->task->site->stage) < 0)
        return fail_errno(err, "make its namespaces");
    /* In /run it keeps what it has learnt about the kernel, which takes it a while. */
    if (network_raise_loopback(err) < 0 || directory_make("criu", 0700, err) < 0)
        return err->code;
    if (bind_folder(root, JAIL, MS_RDONLY) < 0 || bind_folder("criu", JAIL "/run", 0) < 0 ||
        bind_folder("tools", JAIL GUEST_TOOLS, MS_RDONLY) < 0 ||
        mount("proc", JAIL "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL) < 0 ||
        mount("tmpfs", JAIL "/tmp", "tmpfs", MS_NOSUID | MS_NODEV, "mode=1777") < 0 ||
        mount("tmpfs", JAIL "/dev", "tmpfs", MS_NOSUID, "mode=755") < 0 ||
        mknod(JAIL "/dev/null", S_IFCHR, makedev(1, 3)) < 0 || chmod(JAIL "/dev/null", 0666) < 0 ||
        mknod(JAIL "/dev/zero", S_IFCHR | 0600, makedev(1, 5)) < 0 ||
        mkdir(JAIL "/dev/pts", 0755) < 0 ||
        mount("devpts", JAIL "/dev/pts", "devpts", MS_NOSUID | MS_NOEXEC, NULL) < 0 ||
        mount("tmpfs", JAIL CRIU_MOUNTS, "tmpfs", MS_NOSUID | MS_NODEV, "mode=755") < 0 ||
        mount_given(criu) < 0)
        return fail_errno(err, "assemble its root");
    if (chdir(JAIL) < 0 || syscall(SYS_pivot_root, ".", ".") < 0 || umount2(".", MNT_DETACH) < 0 ||
        chdir("/") < 0)
        return fail_errno(err, "enter its root");
    return files_write(AT_FDCWD, HOOK, slice_of(hook), 0700, err);
}

static int revise_image(const struct criu *criu, struct error *err)
{
    _auto_free_ char *path = xasprintf(CRIU_MOUNTS "/" CRIU_IMAGES "/%s", criu->revised_name);

    if (files_write(AT_FDCWD, CRIU_MOUNTS "/revised", buffer_slice(&criu->revised), 0444, err) < 0)
        return err->code;
    if (mount(CRIU_MOUNTS "/revised", path, NULL, MS_BIND, NULL) < 0)
        return fail_errno(err, "mount %s", path);
    return 0;
}

/* It can have no seccomp filter, for then it may not suspend those of others; and no_new_privs
 * would pass to what it restores. */
static int shed_capabilities(void)
{
    static const int unneeded[] = {
        CAP_AUDIT_READ,   CAP_BLOCK_SUSPEND, CAP_BPF,      CAP_LINUX_IMMUTABLE, CAP_MAC_ADMIN,
        CAP_MAC_OVERRIDE, CAP_PERFMON,       CAP_SYSLOG,   CAP_SYS_BOOT,        CAP_SYS_MODULE,
        CAP_SYS_PACCT,    CAP_SYS_RAWIO,     CAP_SYS_TIME, CAP_SYS_TTY_CONFIG,  CAP_WAKE_ALARM,
    };

    for (size_t i = 0; i < ARRAY_SIZE(unneeded); i++)
        if (prctl(PR_CAPBSET_DROP, unneeded[i]) < 0)
            return -1;
    return 0;
}

/* What CRIU restores is born where CRIU is: in the workload, with the guest's cgroup as "/". */
static int join_cgroups(const struct cgroup_doors *doors)
{
    return confine_join_cgroups(doors->guest, ARRAY_SIZE(doors->guest))
               ?: unshare(CLONE_NEWCGROUP)
                      ?: confine_join_cgroups(doors->work, ARRAY_SIZE(doors->work));
}

static int become_criu(struct criu *criu, struct error *err)
{
    _auto_free_ char **argv = xcalloc(criu->arguments.len + 1, sizeof *argv);
    _auto_free_ char *owner = xasprintf("AREIA_OWNER=%u", criu->owner);
    char *environment[] = {"PATH=/usr/sbin:/usr/bin", owner,
                           "LD_PRELOAD=" GUEST_TOOLS "/libareia-shim.so",
                           criu->reads_directly ? "AREIA_READ_DIRECTLY=1" : NULL, NULL};
    size_t count = 0;

    for (size_t at = 0; at < criu->arguments.len; at += strlen(argv[count++]) + 1)
        argv[count] = criu->arguments.data + at;

    /* It has no parent-death signal: a dump that is killed can take its processes with it. */
    if (setsid() < 0 || (criu->doors && join_cgroups(criu->doors) < 0))
        return fail_errno(err, "join the cgroups");
    if (enter_jail(criu, err) < 0 || (criu->revised_name && revise_image(criu, err) < 0))
        return err->code;
    if (shed_capabilities() < 0 || fd_arrange(criu->fds, criu->fd_count) < 0)
        return fail_errno(err, "confine it");
    alarm(0);
    subprocess_reset_signals();
    execve("/usr/sbin/criu", argv, environment);
    return fail_errno(err, "run it");
}

/* On cgroup v1, attaching to a process that is both stopped and frozen waits for a thaw. CRIU is
 * about to thaw them all in any case. */
static void thaw_if_stuck(const struct criu *criu, pid_t pid)
{
    _auto_free_ char *path = xasprintf("/proc/%d/syscall", pid);
    _auto_free_ char *seizing = xasprintf("%d %#x ", SYS_ptrace, PTRACE_SEIZE);
    struct error ignored;
    char call[64];

    if (file_read_text(AT_FDCWD, path, call, sizeof call, &ignored) >= 0 &&
        slice_starts_with(slice_of(call), seizing))
        cgroup_set_frozen(&criu->task->site->cgroups, criu->task->id, false, &ignored);
}

/* Returns when CRIU has ended, or when a stage has failed. */
static int attend(struct criu *criu, pid_t criu_pid, int pidfd, int calls, int answers,
                  struct error *err)
{
    int64_t patience_ms =
        PATIENCE_MS + PATIENCE_MS_PER_MB * (int64_t)criu->task->spec->size.memory_mb;

    for (int64_t deadline = deadline_in(patience_ms);;) {
        struct pollfd events[] = {{pidfd, POLLIN}, {calls, POLLIN}};
        char line[64];

        if (poll(events, ARRAY_SIZE(events), CHECK_MS) <= 0) {
            thaw_if_stuck(criu, criu_pid);
            if (clock_now_ms() < deadline)
                continue;
            pidfd_send_signal(pidfd, SIGKILL, NULL, 0);
            return fail(err, -ETIMEDOUT, "CRIU did not finish in time");
        }
        ssize_t size = events[0].revents ? 0 : read(calls, line, sizeof line - 1);
        if (size <= 0)
            return size < 0 ? fail_errno(err, "hear from CRIU") : 0;
        line[size] = '\0';

        char *pid = line;
        const char *stage = strsep(&pid, " ");
        if (criu->at_stage(criu, stage, pid ? (pid_t)strtol(pid, NULL, 10) : 0, err) < 0)
            return err->code;
        if (write(answers, "\n", 1) < 0)
            return fail_errno(err, "answer CRIU");
        deadline = deadline_in(patience_ms);
    }
}

int criu_run(struct criu *criu, struct error *err)
{
    _auto_close_ int log = memfd_create("criu", MFD_CLOEXEC);
    int calls[2], answers[2], status = -1;

    if (criu->arguments.overflowed)
        return fail(err, -E2BIG, "the sandbox has too many mounts or mapped files");
    if (log < 0 || pipe2(calls, O_CLOEXEC) < 0 || pipe2(answers, O_CLOEXEC) < 0)
        return fail_errno(err, "prepare to run CRIU");
    criu->fds[STDIN_FILENO] = answers[0];
    criu->fds[STDOUT_FILENO] = calls[1];
    criu->fds[STDERR_FILENO] = log;

    pid_t pid = fork();
    if (pid == 0) {
        dup2(log, STDERR_FILENO);
        become_criu(criu, err);
        dprintf(STDERR_FILENO, "Error (areia): start CRIU: %s\n", err->message);
        _exit(EXIT_NOT_STARTED);
    }
    _auto_close_ int pidfd = pid < 0 ? -1 : pidfd_open(pid, 0);
    close(calls[1]);
    int r = pidfd < 0 ? fail_errno(err, "start CRIU")
                      : attend(criu, pid, pidfd, calls[0], answers[1], err);
    close(calls[0]);
    close(answers[1]);
    if (pid > 0)
        TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
    if (pid > 0 && WIFSIGNALED(status))
        kill(-pid, SIGKILL); /* its helpers would keep the image attached */
    if (r < 0 || status == 0)
        return r;
    complaint_of_criu(log, &criu->complaint);
    /* Only CRIU's own refusal is the sandbox's doing. */
    return fail(err, WEXITSTATUS(status) == EXIT_NOT_STARTED ? -EIO : -ENOTSUP, "%s",
                criu->complaint.reason);
}
